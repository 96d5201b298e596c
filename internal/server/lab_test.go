package server

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/site"
)

const labKey = "a-key-for-the-tests"

func withLabKey(c *Config) { c.LabKey = labKey }

func TestLabLogsNeedTheKey(t *testing.T) {
	r := start(t, withLabKey)
	client := r.client("HTTP/2.0")
	for _, wrong := range []string{"", labKey + "s"} {
		expect.Equal(t, "status", r.ask(client, http.MethodPost, evidence.LabLogsPath, evidence.LabKeyHeader, wrong).status, http.StatusForbidden)
	}
	expect.Equal(t, "an unknown token", r.ask(client, http.MethodGet, evidence.LabDyePath+"/nothing-1").status, http.StatusNotFound)
}

func TestNoLabKeyOpensNothing(t *testing.T) {
	r := start(t)
	expect.Contains(t, "answer", r.ask(r.client("HTTP/2.0"), http.MethodPost, evidence.LabLogsPath, evidence.LabKeyHeader, "").body,
		"--lab-key")
}

func TestLabLogKeepsEveryProbePastTheLimits(t *testing.T) {
	r := start(t, withLabKey)
	client := r.client("HTTP/2.0")
	keyed := func(method, path string) answer { return r.ask(client, method, path, evidence.LabKeyHeader, labKey) }
	ticket := decode[evidence.LabTicket](t, keyed(http.MethodPost, evidence.LabLogsPath).body)
	log := evidence.LabLogsPath + "/" + ticket.ID

	const queries = 1000
	for i := range queries {
		response, err := dns.Exchange(new(dns.Msg).SetQuestion(fmt.Sprintf("%s-%d.dns.%s.", ticket.Token, i, domain), dns.TypeA),
			r.address("dns"))
		expect.NoError(t, err)
		expect.Equal(t, "answers", len(response.Answer), 1)
	}
	for range 2 * site.VisitLimit.Burst {
		expect.Equal(t, "a new visit", keyed(http.MethodPost, "/api/v1/visits").status, http.StatusCreated)
	}
	expect.Equal(t, "dye", r.ask(client, http.MethodGet, evidence.LabDyePath+"/"+ticket.Token+"-7").status, http.StatusNoContent)
	_, err := r.dial("udp", "stun").
		Write(stun.MustBuild(stun.NewType(stun.MethodBinding, stun.ClassIndication), stun.NewUsername(ticket.Token+"-8")).Raw)
	expect.NoError(t, err)
	expect.Eventually(t, "all have arrived", func() bool {
		return len(decode[evidence.LabLog](t, keyed(http.MethodGet, log).body).Arrivals) == queries+2
	})

	var last []string
	for _, a := range decode[evidence.LabLog](t, keyed(http.MethodDelete, log).body).Arrivals[queries-1:] {
		last = append(last, fmt.Sprint(a.Service, " ", a.Probe, " ", a.Source, " ", a.Detail))
	}
	expect.Equal(t, "arrivals", last, []string{"dns 999 127.0.0.1 A", "http 7 127.0.0.1 ", "stun 8 127.0.0.1 "})
	expect.Equal(t, "after closing", keyed(http.MethodGet, log).status, http.StatusNotFound)
}
