package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/device/leaks"
	"dyetrace/internal/expect"
)

func TestHealth(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	for _, c := range []struct {
		status leaks.Status
		found  findings
		fault  string
	}{
		{leaks.Status{At: now, Tunnel: "wg0"}, findings{}, ""},
		{leaks.Status{At: now}, findings{}, "The tunnel is down."},
		{leaks.Status{At: now, Tunnel: "wg0", LastLeak: ago(59)}, findings{}, "Something leaked 59s ago."},
		{leaks.Status{At: now, Tunnel: "wg0", LastLeak: ago(61), LastGap: ago(61)}, findings{}, ""},
		{leaks.Status{At: now, Tunnel: "wg0", LastGap: ago(3)}, findings{}, "Some packets could not be examined 3s ago."},
		{leaks.Status{At: ago(20), Tunnel: "wg0"}, findings{}, "The monitor has been stuck for 20s."},
		{leaks.Status{At: now, Tunnel: "wg0"}, findings{checkFails: true}, "The last check from outside failed."},
		{leaks.Status{At: now, Tunnel: "wg0"}, findings{checksGetNoAnswer: true}, "The checks from outside get no answer."},
	} {
		expect.Equal(t, fmt.Sprintf("%+v", c.status), faultIn(c.status, c.found, time.Minute, now), c.fault)
	}
}

func leakOf(program string) Event {
	return Event{Event: leaks.Event{Kind: leaks.KindLeak, Text: program + " leaked.", Leak: &leaks.Leak{
		Destination: netip.MustParseAddrPort("203.0.113.7:443"), Process: &leaks.Process{Name: program},
	}}}
}

func TestAlertsWaitInOrderAndAreNotRepeated(t *testing.T) {
	status, lines := http.StatusFound, []string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var posted struct{ Text string }
		expect.NoError(t, json.NewDecoder(r.Body).Decode(&posted))
		if status == http.StatusOK {
			lines = append(lines, strings.Split(posted.Text, "\n")[1:]...)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL + "/secret")
	hook := newWebhook(address, new(net.Dialer).DialContext, nil)
	for _, program := range []string{"a", "<!channel> @here", "a"} {
		hook.add(leakOf(program))
	}

	expect.Error(t, hook.postWaiting(t.Context(), time.Minute), "the webhook answered with status 302")
	status = http.StatusOK
	expect.NoError(t, hook.postWaiting(t.Context(), time.Minute))
	expect.Equal(t, "what was posted", lines,
		[]string{"0001-01-01 00:00:00 a leaked.", "0001-01-01 00:00:00 &lt;!channel&gt; @\u200bhere leaked."})

	server.Close()
	for i := range mostWaiting + 7 {
		hook.add(leakOf(fmt.Sprint(i)))
	}
	err := hook.postWaiting(t.Context(), time.Minute)
	expect.Error(t, err, "could not be reached")
	expect.Lacks(t, "the error", err.Error(), "secret")
	expect.Contains(t, "the next message", newMessage(hook.waiting, hook.dropped).Message, "Another 7 alerts")
}

func TestTheCommandGetsNoProcessIDThatItCouldMisuse(t *testing.T) {
	var output strings.Builder
	var problems []string
	run := newCommand(`echo "[$DYETRACE_LEAK_PROGRAM] [$DYETRACE_LEAK_PID]"; exit 4`, &output, func(text string) {
		problems = append(problems, text)
	})
	run.add(leakOf("a; b"))
	ended, end := context.WithCancel(t.Context())
	end()
	run.run(ended)
	expect.Equal(t, "its output", output.String(), "[a; b] []\n")
	expect.Equal(t, "the problems", problems, []string{"The command failed: exit status 4."})
}
