//go:build linux

package e2e

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// cost is what one page load took.
type cost struct {
	// Summary and Final are milliseconds from the start of the navigation.
	Summary, Final float64
	Answers        []struct {
		URL   string
		Bytes float64 // headers and body, as they were sent
	}
}

// BenchmarkReportPage loads the full report behind a sound dual-stack tunnel, each
// time in a new Chromium with an empty profile. It reports medians:
//
//	summary-ms  until the summary shows, with only DNS and WebRTC provisional
//	final-ms    until every test has ended
//	kB          the answers' headers and bodies, compressed, as developer tools count them
//	wire-kB     all IP packets from the server to the visitor, handshakes included
func BenchmarkReportPage(b *testing.B) {
	const loads = 5
	s := publicSite(b, simnet.Options{})
	expect.NoError(b, s.ConnectVPN(simnet.VPNOptions{}))
	samples := map[string][]float64{}
	for b.Loop() {
		for range loads {
			sent := s.countSentTo(b, simnet.VPNAddress)
			p := s.visit(b, launch{Browser: "chromium", Measure: true})
			expect.Contains(b, "the summary", p.Sections["summary"].Text, agreed.headline)
			var bytes float64
			byName := map[string]float64{}
			for _, answer := range p.Cost.Answers {
				bytes += answer.Bytes
				byName[path.Base(strings.Split(answer.URL, "?")[0])] += answer.Bytes
			}
			for unit, value := range map[string]float64{
				"summary-ms": p.Cost.Summary,
				"final-ms":   p.Cost.Final,
				"kB":         bytes / 1000,
				"wire-kB":    sent() / 1000,
			} {
				samples[unit] = append(samples[unit], value)
			}
			b.Logf("summary after %.0f ms, final after %.0f ms, %.0f bytes: %v", p.Cost.Summary, p.Cost.Final, bytes, byName)
		}
	}
	reportMedians(b, samples)
}

// reportMedians takes the samples of each unit.
func reportMedians(b *testing.B, samples map[string][]float64) {
	for unit, values := range samples {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op") // which would be the browsers' start
}

// countSentTo returns the way to read how many bytes the server has sent there since.
func (s *site) countSentTo(b *testing.B, visitor simnet.Pair) func() float64 {
	expect.NoError(b, s.Server.Firewall(fmt.Sprintf(`add table inet cost; delete table inet cost
		table inet cost { counter sent {}; chain output { type filter hook output priority 0
			ip daddr %s counter name sent; ip6 daddr %s counter name sent; }; }`, visitor.V4, visitor.V6)))
	return func() float64 {
		listing, err := s.Server.Output("nft", "list", "counter", "inet", "cost", "sent")
		expect.NoError(b, err)
		bytes, err := strconv.ParseFloat(regexp.MustCompile(`bytes (\d+)`).FindStringSubmatch(listing)[1], 64)
		expect.NoError(b, err)
		return bytes
	}
}
