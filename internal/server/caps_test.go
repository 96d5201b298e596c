package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/net/http2"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/listen"
)

func withMetrics(c *Config) { c.Metrics = listen.Loopback(0) }

func (r *running) scrape() string {
	return r.ask(r.client("HTTP/1.1"), http.MethodGet, "http://"+r.address("metrics")+"/metrics").body
}

func (r *running) awaitMetric(line string) {
	r.t.Helper()
	expect.Eventually(r.t, line, func() bool { return strings.Contains(r.scrape(), "dyetrace_"+line+"\n") })
}

func (r *running) connectQUIC() *quic.Conn {
	conn, err := quic.DialAddr(r.t.Context(), r.address("quic"), r.tlsConfig("h3"), &quic.Config{KeepAlivePeriod: time.Second})
	expect.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.CloseWithError(0, "") })
	return conn
}

// slowRequest returns once a handler is reading its body. finish sends the rest, and gives the answer.
func (r *running) slowRequest(client *http.Client) (finish func() string) {
	body, sender := io.Pipe()
	request, err := http.NewRequest(http.MethodPost, r.Layout.Origin(domain)+"/api/v1/ports", body)
	expect.NoError(r.t, err)
	answer := make(chan string, 1)
	go func() {
		response, err := client.Do(request)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		answer <- string(text)
	}()
	r.slow++
	r.awaitMetric(fmt.Sprint("requests_in_flight ", r.slow))
	return func() string {
		_, _ = io.WriteString(sender, `{"ports": "none"}`)
		_ = sender.Close()
		return <-answer
	}
}

const finished = `"field":"ports"`

func TestIdleConnectionsMakeWay(t *testing.T) {
	small := gate.Caps{All: 8, Each: 3}
	r := start(t, withMetrics, smallCaps, func(c *Config) { c.Caps.TCP, c.Caps.QUIC, c.Caps.Handshakes = small, small, 1 })
	inUse := []func() string{r.slowRequest(r.client("HTTP/2.0")), r.slowRequest(r.client("HTTP/3.0"))}
	oldest, oldestQUIC := r.dial("tcp", "https"), r.connectQUIC()
	r.awaitMetric(`connections{kind="quic"} 2`)
	for range 10 {
		r.dial("tcp", "https")
		r.connectQUIC()
	}
	r.awaitMetric(`limited_total{limit="tcp"} 9`)
	r.awaitMetric(`limited_total{limit="quic"} 9`)
	expect.Contains(t, "metrics", r.scrape(), `connections{kind="tcp"} 3`, `connections{kind="quic"} 3`)
	_, err := oldest.Read(make([]byte, 1))
	expect.Equal(t, "the oldest connection", err, io.EOF)
	<-oldestQUIC.Context().Done()
	expect.Error(t, context.Cause(oldestQUIC.Context()), "Application error 0x100")
	r.stillServes()
	for _, finish := range inUse {
		expect.Contains(t, "a request that was under way", finish(), finished)
	}
}

func TestALabsPaceMeetsNoCap(t *testing.T) {
	r := start(t, withMetrics, smallCaps)
	client := r.client("HTTP/1.1")
	for range 900 { // three seconds of it, all hanging
		r.dial("tcp", "http")
	}
	for range 1200 {
		expect.Equal(t, "answer", r.ask(client, http.MethodGet, r.Layout.PlainOrigin(domain)+"/healthz", "Connection", "close").body, "ok\n")
	}
	expect.Contains(t, "metrics", r.scrape(), `limited_total{limit="tcp"} 0`, `requests_total{http="1",route="/healthz",status="200"} 1200`)
}

func TestRequestsAtOnceAreCapped(t *testing.T) {
	r := start(t, withMetrics, smallCaps, func(c *Config) {
		c.Caps.RequestBytes = 4 * 60 << 10 // two requests from one address
	})
	client := r.client("HTTP/2.0")
	first, second := r.slowRequest(client), r.slowRequest(client)
	refused := r.ask(client, http.MethodGet, "/healthz")
	expect.Equal(t, "a third", fmt.Sprint(refused.status, refused.header["Retry-After"]), "503 [2]")
	opened := r.ask(client, http.MethodGet, "/", "Accept", "text/html,*/*")
	expect.Equal(t, "a page reloads itself", fmt.Sprint(opened.status, opened.header["Refresh"]), "503 [2]")
	elsewhere := r.ask(http.DefaultClient, http.MethodGet, fmt.Sprintf("http://[::1]:%d/healthz", r.Sockets["http"].Port))
	expect.Equal(t, "from another address", elsewhere.body, "ok\n")
	expect.Contains(t, "the two", first()+second(), finished)
	expect.Equal(t, "afterwards", r.ask(client, http.MethodGet, "/healthz").body, "ok\n")
}

func TestMetricsAreApartAndOffByDefault(t *testing.T) {
	t.Run("off", func(t *testing.T) { expect.Equal(t, "sockets", len(start(t).Sockets["metrics"].TCP), 0) })
	t.Run("on", func(t *testing.T) {
		r := start(t, withMetrics)
		plan, client := r.newVisit(), r.client("HTTP/1.1")
		r.report(plan.ID)
		expect.Equal(t, "on the site", r.ask(client, http.MethodGet, "/metrics").status, http.StatusNotFound)
		for _, method := range []string{http.MethodGet, http.MethodConnect, "SECRET"} {
			r.ask(client, method, "/api/v1/ip//../ip/192.0.2.99")
			r.ask(client, method, "/api/v1/ip/192.0.2.99")
		}
		r.awaitMetric(`requests_total{http="2",route="/api/v1/visits/{id}",status="200"} 1`)
		expect.Contains(t, "metrics", r.scrape(), "dyetrace_visits 1\n", "go_goroutines", "certificate_expiry_timestamp_seconds")
		expect.Lacks(t, "metrics", r.scrape(), plan.ID, "192.0.2.99", "127.0.0.1", "SECRET")
	})
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	r := start(t, withMetrics)
	var inFlight []func() string
	for _, version := range versions {
		inFlight = append(inFlight, r.slowRequest(r.client(version)))
	}
	overTCP, err := tls.Dial("tcp", r.address("https"), r.tlsConfig("h2"))
	expect.NoError(t, err)
	defer func() { _ = overTCP.Close() }()
	_, _ = io.WriteString(overTCP, http2.ClientPreface)
	frames := http2.NewFramer(overTCP, overTCP)
	expect.NoError(t, frames.WriteSettings())
	_, err = frames.ReadFrame()
	expect.NoError(t, err)
	control, err := r.connectQUIC().AcceptUniStream(t.Context())
	expect.NoError(t, err)

	r.stop()
	for {
		frame, err := frames.ReadFrame()
		expect.NoError(t, err)
		if goAway, is := frame.(*http2.GoAwayFrame); is {
			expect.Equal(t, "HTTP/2's GOAWAY", goAway.ErrCode, http2.ErrCodeNo)
			break
		}
	}
	_, err = io.ReadAll(control)
	expect.Error(t, err, fmt.Sprintf("%#x", uint64(http3.ErrCodeNoError)))
	if late, err := net.Dial("tcp", r.address("https")); err == nil {
		t.Errorf("a new connection was taken: %v", late.Close())
	}
	for i, finish := range inFlight {
		expect.Contains(t, versions[i], finish(), finished)
	}
}

func TestShutdownEndsSessions(t *testing.T) {
	r := start(t)
	target, err := url.Parse(r.newVisit().Paths[0].HTTP3)
	expect.NoError(t, err)
	silent, open := io.Pipe()
	defer func() { _ = open.Close() }()
	session, err := r.client("HTTP/3.0").
		Do(&http.Request{Method: http.MethodConnect, Proto: "webtransport", URL: target, Host: target.Host, Header: http.Header{}, Body: silent})
	expect.NoError(t, err)
	defer func() { _ = session.Body.Close() }()
	r.stop()
	defer time.AfterFunc(8*time.Second, func() { t.Error("the session lasted until its own deadline") }).Stop()
	_, _ = io.Copy(io.Discard, session.Body)
}
