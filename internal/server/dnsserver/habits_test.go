package dnsserver

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

func TestOneProbeIsAnAlias(t *testing.T) {
	f := newFixture(t, 443)
	ask := func(name string) string { return brief(<-f.send(resolver, question(name, dns.TypeA))) }
	target := f.probe("-target")
	expect.Equal(t, "the alias", ask(f.probe("-10")), "NOERROR whole.part."+target)
	expect.Equal(t, "a step on the way", ask("part."+target), "NOERROR with SOA")
	expect.Equal(t, "the whole name", ask("whole.part."+target), "NOERROR 203.0.113.10")
	expect.Equal(t, "names that the device looked up", f.resolvers()[0].Probes, []string{"10"})
}

func TestHabitsAreWhatTheQueriesShow(t *testing.T) {
	for _, c := range []struct {
		name     string
		ednsSize uint16
		want     evidence.Habits
	}{
		{"token-1", 0, evidence.Habits{LowerCase: true}},
		{"token-1", 4096, evidence.Habits{LowerCase: true, EDNSSize: 4096}},
		{"token-1", 100, evidence.Habits{LowerCase: true, EDNSSize: 512}},
		{"token-fail", 0, evidence.Habits{}},
		{"_443._https.token-10", 0, evidence.Habits{LowerCase: true}},
		{"token-target", 0, evidence.Habits{LowerCase: true, ShortenedName: true}},
		{"_.part.token-target", 0, evidence.Habits{LowerCase: true, ShortenedName: true}},
		{"pARt.token-tArget", 0, evidence.Habits{MixedCase: true, ShortenedName: true}},
		{"wHole.part.token-target", 0, evidence.Habits{MixedCase: true, WholeName: true}},
		{"other.token-target", 0, evidence.Habits{LowerCase: true}},
	} {
		f := newFixture(t, 443)
		request := question(strings.Replace(c.name, "token", f.DNSToken, 1)+".dns.leak.example.", dns.TypeA)
		if c.ednsSize != 0 {
			request.SetEdns0(c.ednsSize, false)
		}
		<-f.send(resolver, request)
		expect.Equal(t, c.name, f.resolvers()[0].Habits, c.want)
	}
}
