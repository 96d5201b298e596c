package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"dyetrace/internal/device/leaks"
	"dyetrace/internal/terminal"
)

const (
	// mostWaiting bounds the queue. Past it, alerts are only counted.
	mostWaiting = 100
	// mostTextBytes keeps a message under the 4,096 bytes that ntfy takes.
	mostTextBytes = 3000
	// repeatPause is the least time between two alerts about the same thing.
	repeatPause = 10 * time.Minute
	// messagePause is Slack's rate limit.
	messagePause = time.Second
	longestRetry = 30 * time.Second
	longestPost  = 15 * time.Second
	// lastPost is the time that the last alerts get, once the monitor has been told to stop.
	lastPost = 3 * time.Second
)

// webhook posts alerts in order, and keeps those that it could not post.
type webhook struct {
	address *url.URL
	client  *http.Client
	problem func(text string)
	// wake holds one signal at most, which says that it is worth trying again.
	wake chan struct{}

	mu      sync.Mutex // guards the fields below
	waiting []Event
	dropped int
	// alertedAt has the time of the last alert about each subject.
	alertedAt map[string]time.Time
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func newWebhook(address *url.URL, dial dialFunc, problem func(string)) *webhook {
	client := &http.Client{
		// A connection that is kept open would outlive the tunnel that it was made through.
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
		// A redirect turns a POST into a GET, which would lose the alert without an error.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &webhook{address: address, client: client, problem: problem, wake: make(chan struct{}, 1), alertedAt: map[string]time.Time{}}
}

// subjectOf is empty for an event that is always worth an alert.
func subjectOf(event Event) string {
	switch {
	case event.Kind == leaks.KindUnknown:
		return string(event.Kind)
	case event.Leak == nil:
		return ""
	}
	program := ""
	if event.Process != nil {
		program = event.Process.Name
	}
	const dnsPort = 53
	return fmt.Sprint(program, event.ForwardedFor, event.Interface, event.Destination.Addr().Is6(), event.Destination.Port() == dnsPort)
}

func (w *webhook) add(event Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.alertedAt, func(_ string, at time.Time) bool { return time.Since(at) > repeatPause })
	subject := subjectOf(event)
	if _, isRepeat := w.alertedAt[subject]; isRepeat {
		return
	}
	if len(w.waiting) >= mostWaiting {
		w.dropped++
		return
	}
	if subject != "" {
		w.alertedAt[subject] = time.Now()
	}
	w.waiting = append(w.waiting, event)
	signal(w.wake)
}

func (w *webhook) countWaiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting)
}

func (w *webhook) run(ctx context.Context) {
	var told string
	retry := messagePause
	for ctx.Err() == nil {
		var again <-chan time.Time
		if err := w.postWaiting(ctx, longestPost); err != nil && ctx.Err() == nil {
			if err.Error() != told {
				w.problem(fmt.Sprintf("An alert is waiting, because %v.", err))
			}
			told, again, retry = err.Error(), time.After(retry), min(2*retry, longestRetry)
		} else {
			told, retry = "", messagePause
		}
		select {
		case <-w.wake:
		case <-again:
		case <-ctx.Done():
		}
	}
	if err := w.postWaiting(context.WithoutCancel(ctx), lastPost); err != nil {
		w.problem(fmt.Sprintf("The alerts that were waiting are lost, because %v.", err))
	}
}

func (w *webhook) postWaiting(ctx context.Context, longest time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for w.countWaiting() > 0 {
		w.mu.Lock()
		next, dropped := newMessage(w.waiting, w.dropped), w.dropped
		w.mu.Unlock()
		if err := w.post(ctx, next); err != nil {
			return err
		}
		w.mu.Lock()
		w.waiting, w.dropped = w.waiting[len(next.Events):], w.dropped-dropped
		w.mu.Unlock()
		sleep(ctx, messagePause)
	}
	return nil
}

// message is a webhook's body. Slack and its like read Text, and ntfy is told by headers to read Title and Message.
type message struct {
	Text    string  `json:"text"`
	Title   string  `json:"title"`
	Message string  `json:"message"`
	Events  []Event `json:"events"`
	// Unfurl stops Slack from visiting the sites that an alert names.
	Unfurl bool `json:"unfurl_links"`
}

// chatEscapes keep a name that a stranger chose from becoming a link, or a call to everyone in a channel.
var chatEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

// newMessage holds as many of the events as fit, and at least one.
func newMessage(events []Event, dropped int) (m message) {
	const mostEvents = 10
	for _, event := range events[:min(len(events), mostEvents)] {
		line := event.Time.Format(time.DateTime) + " " + terminal.OneLine(event.Text) + "\n"
		if len(m.Events) > 0 && len(m.Message)+len(line) > mostTextBytes {
			break
		}
		m.Message += line
		m.Events = append(m.Events, event)
	}
	if dropped > 0 {
		m.Message += fmt.Sprintf("Another %d alerts did not fit into the queue.", dropped)
	}
	host, _ := os.Hostname()
	m.Title = "dyetrace on " + terminal.OneLine(host)
	if events[0].Kind == leaks.KindLeak {
		m.Title = "VPN leak on " + terminal.OneLine(host)
	}
	m.Message = strings.TrimSpace(m.Message)
	m.Text = chatEscapes.Replace(m.Title + "\n" + m.Message)
	return m
}

// post returns an error that reads well after "because", and that does not hold the address, which is a secret.
func (w *webhook) post(ctx context.Context, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's address is no URL")
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"dyetrace"},
		"X-Template": {"yes"}, "X-Title": {"{{.title}}"}, "X-Message": {"{{.message}}"},
	}
	response, err := w.client.Do(request)
	if held, isHeld := errors.AsType[heldBack](err); isHeld {
		return held
	}
	if failed, isNetwork := errors.AsType[*net.OpError](err); isNetwork { // Its own text has a new port each time.
		return fmt.Errorf("the webhook could not be reached: %w", failed.Err)
	}
	if err != nil {
		return fmt.Errorf("the webhook could not be reached: %w", errors.Unwrap(err))
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered with status %d", response.StatusCode)
	}
	return nil
}
