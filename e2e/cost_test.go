//go:build linux

package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// usage is what a server has handled, by the name of each count.
type usage map[string]float64

// meteredSite is behind a sound dual-stack tunnel. The server's firewall counts what arrives, so the counts hold
// whatever the server makes of it. A flow is not yet confirmed at its first packet.
func meteredSite(t testing.TB) *site {
	t.Helper()
	s := publicSiteAt(t, "https://"+simnet.Domain, simnet.Options{}, "--metrics", "127.0.0.1:9100")
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	expect.NoError(t, s.Server.Firewall(`table inet usage {
		counter tcp-connections {}; counter quic-connections {}; counter dns-queries {}; counter stun-requests {}
		counter received {}; counter sent {}
		chain input { type filter hook input priority 0; iifname lo accept
			counter name received
			tcp dport 443 ct status & confirmed == 0 counter name tcp-connections
			udp dport 443 ct status & confirmed == 0 counter name quic-connections
			udp dport 53 counter name dns-queries
			udp dport 3478 counter name stun-requests
		}
		chain output { type filter hook output priority 0; oifname lo accept; counter name sent; }
	}`))
	return s
}

// usageOf returns what the server handles while work runs.
func (s *site) usageOf(t testing.TB, work func()) usage {
	t.Helper()
	before := s.counts(t)
	cpuBefore := s.cpuTime(t)
	work()
	cpu := s.cpuTime(t) - cpuBefore
	used := s.counts(t)
	for name := range used {
		used[name] -= before[name]
	}
	used["cpu-ms"] = cpu.Seconds() * 1000
	return used
}

func (s *site) counts(t testing.TB) usage {
	t.Helper()
	listing, err := s.Server.Output("nft", "--json", "list", "counters", "table", "inet", "usage")
	expect.NoError(t, err)
	var table struct {
		Nftables []struct {
			Counter struct {
				Name           string
				Packets, Bytes float64
			}
		}
	}
	expect.NoError(t, json.Unmarshal([]byte(listing), &table))
	counts := usage{}
	for _, entry := range table.Nftables {
		counter := entry.Counter
		switch counter.Name {
		case "": // The first entry describes nft itself.
		case "received", "sent":
			counts["kB-"+counter.Name] = counter.Bytes / 1000
		default:
			counts[counter.Name] = counter.Packets
		}
	}

	metrics, err := s.Server.Output("curl", "-sS", "http://127.0.0.1:9100/metrics")
	expect.NoError(t, err)
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "dyetrace_requests_total{") {
			words := strings.Fields(line)
			requests, err := strconv.ParseFloat(words[len(words)-1], 64)
			expect.NoError(t, err)
			counts["requests"] += requests
		}
	}
	return counts
}

// cpuTime is the time that all of the server's threads have run, in the kernel too.
func (s *site) cpuTime(t testing.TB) time.Duration {
	const wholeProcess = 2 // CPUCLOCK_SCHED
	var used unix.Timespec
	expect.NoError(t, unix.ClockGettime(int32(^s.process.ID()<<3|wholeProcess), &used))
	return time.Duration(used.Nano())
}

// The DNS test needs look-ups, and no connections. The three steps of the large-packet check need only one.
func TestAVisitMakesNoNeedlessHandshake(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	capture := s.capture(t)
	p := s.visit(t, wholeVisit("chromium"))
	expect.Equal(t, "names seen", p.Sections["dns"].fact("Names seen"), "12 of 12")
	expect.Contains(t, "the IPv6 card", p.Sections["ipv6"].Text, "They get through in both directions")

	hosts := capture.fields(t, "tcp && tls.handshake.type == 1", "tls.handshake.extensions_server_name")
	expect.Lacks(t, "the hosts of all handshakes", hosts, ".dns.")
	if handshakes := strings.Count(hosts, "ipv6."); handshakes < 1 || handshakes > 2 {
		t.Errorf("the address test and the large-packet check made %d handshakes:\n%s", handshakes, hosts)
	}
}

// BenchmarkVisitCost reports what the server handles for one whole visit, each in a new browser with an empty profile.
// The figures are medians. A first visit does not count, because the server prepares some things on first use.
func BenchmarkVisitCost(b *testing.B) {
	const visits = 5
	for _, browser := range browsers {
		b.Run(browser, func(b *testing.B) {
			s := meteredSite(b)
			visit := func() {
				p := s.visit(b, wholeVisit(browser))
				expect.Contains(b, "the summary", p.Sections["summary"].Text, agreed.headline)
				expect.Equal(b, "names seen", p.Sections["dns"].fact("Names seen"), "12 of 12")
			}
			visit()
			samples := map[string][]float64{}
			for range visits {
				used := s.usageOf(b, visit)
				b.Log(used)
				for name, value := range used {
					samples[name] = append(samples[name], value)
				}
			}
			reportMedians(b, samples)
		})
	}
}

// wholeVisit lasts until the check of large packets has ended, which is the last thing that the page does.
func wholeVisit(browser string) launch {
	return launch{Browser: browser, WaitFor: "[data-large-packets]"}
}
