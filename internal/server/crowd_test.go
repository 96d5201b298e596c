package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/pion/stun/v3"

	"dyetrace/internal/api"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/capacity"
	"dyetrace/internal/server/limits/share"
	"dyetrace/internal/server/site"
	"dyetrace/internal/server/stunserver"
)

func smallCaps(c *Config) {
	c.Caps = capacity.Machine{Memory: capacity.SmallMemory, Descriptors: 4096, Processors: 2}.Caps()
}

func TestAStrainedServerFinishesItsVisitsAndIsBusyForNewcomers(t *testing.T) {
	r := start(t, withMetrics, smallCaps, func(c *Config) {
		c.RateLimits = false
		c.Caps.NewVisits = 0
		c.Caps.RequestBytes = 240 << 10 // nine requests
	})
	client := r.client("HTTP/2.0")
	begun := r.newVisit()
	var slow []func() string
	for range 5 {
		slow = append(slow, r.slowRequest(client))
	}
	var refused answer
	expect.Eventually(t, "a newcomer is refused", func() bool {
		refused = r.ask(client, http.MethodPost, "/api/v1/visits")
		return refused.status == http.StatusServiceUnavailable
	})
	expect.Equal(t, "the refusal", []string{decode[problem.Problem](t, refused.body).Type, refused.header.Get("Retry-After")},
		[]string{problem.TypeBusy, "2"})
	expect.Equal(t, "a probe of the visit that has begun", r.ask(client, http.MethodPost, begun.Paths[0].HTTP).status, http.StatusOK)
	expect.Equal(t, "its report", len(r.report(begun.ID).HTTP), 1)

	for _, finish := range slow {
		finish()
	}
	expect.Eventually(t, "a newcomer is admitted", func() bool {
		return decode[api.Plan](t, r.ask(client, http.MethodPost, "/api/v1/visits").body).ID != ""
	})
}

func TestCancelledRequestsKeepToAnEighth(t *testing.T) {
	l := limits{Caps: capacity.Caps{RequestBytes: 640}, requests: share.New(640, share.Whole)}
	fill := func(ctx context.Context) (taken int) {
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		request.ProtoMajor = 2
		for l.reserve(request, 1) {
			taken++
		}
		return taken
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Equal(t, "cancelled, and then awaited", []int{fill(cancelled), fill(t.Context())}, []int{81, 559})
}

func TestStalledRequestsKeepOnlyTheirAddressFromTheTools(t *testing.T) {
	r := start(t, withMetrics, smallCaps)
	const stalled = site.MaxOutgoing + 6
	for range stalled {
		_, err := io.WriteString(r.dial("tcp", "http"), "POST /api/v1/ports HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500\r\n\r\n{")
		expect.NoError(t, err)
	}
	r.awaitMetric(fmt.Sprint("requests_in_flight ", site.MaxUploads/share.Quarter))
	expect.Equal(t, "the same address", r.ask(r.client("HTTP/2.0"), http.MethodPost, "/api/v1/ports").status, http.StatusServiceUnavailable)
	elsewhere := r.ask(http.DefaultClient, http.MethodPost, fmt.Sprintf("http://[::1]:%d/api/v1/ports", r.Sockets["http"].Port))
	expect.Contains(t, "another address", elsewhere.body, "The body is not JSON")
}

func TestAVisitorGetsSTUNRepliesPastItsNetworksLimit(t *testing.T) {
	r := start(t, withMetrics)
	r.newVisit()
	socket := r.dial("udp", "stun")
	expect.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	for range 10 * stunserver.Limit.Burst {
		_, err := socket.Write(stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw)
		expect.NoError(t, err)
		_, err = socket.Read(make([]byte, 100))
		expect.NoError(t, err)
	}
	expect.Contains(t, "metrics", r.scrape(), `limited_total{limit="stun"} 0`)
}

func TestAConnectionThatACapClosesUnansweredIsALoss(t *testing.T) {
	r := start(t, smallCaps, func(c *Config) { c.Caps.TCP.All = 1 })
	began := time.Now()
	expect.Eventually(t, "the loss is noted", func() bool {
		first := r.dial("tcp", "https")
		r.dial("tcp", "https")
		_, _ = io.Copy(io.Discard, first)
		return r.limits.losses.Since(4, began)
	})
	expect.Equal(t, "over the other IP version", r.limits.losses.Since(6, began), false)
}
