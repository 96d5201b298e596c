//go:build linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// floodMemory is the most that a server sized for 512 MB may hold, in MB. It leaves room for IP data.
const floodMemory = 320

// soak is a site of one node or two, and a crowd that can reach it.
type soak struct {
	*site
	crowd *crowd
	// metrics holds each node's address for them.
	metrics []string
}

// newSoak starts a site with the default settings, and any that are given. Of two nodes, the first gets TCP over IPv4. The
// second gets TCP over IPv6 and all of UDP, so every visit is spread over both.
func newSoak(t *testing.T, nodes int, settings ...string) *soak {
	s := &soak{site: &site{Network: network(t, simnet.Options{}), url: siteURL}}
	s.metrics = []string{"127.0.0.1:9100", "127.0.0.1:9101"}[:nodes]
	writeIPData(t, s.Server.Dir)
	if nodes == 2 {
		s.startStore(t)
		settings = append(settings, "--store", storeURL)
	}
	s.servePublicly(t, slices.Concat(settings, []string{"--metrics", s.metrics[0]})...)
	if nodes == 2 {
		serve(t, s.Server, s.url, slices.Concat(settings, publicSettings, []string{
			"--metrics", s.metrics[1], "--tls-cert", s.certificate.Certificate, "--tls-key", s.certificate.Key,
			"--dns", ":1053", "--stun", ":13478", "--https", ":1443", "--http", "off", "--public-url", siteURL,
		})...)
		expect.NoError(t, s.Server.Firewall(`table inet balance { chain in { type nat hook prerouting priority dstnat;
			meta l4proto { tcp, udp } th dport 53 redirect to :1053; udp dport 3478 redirect to :13478;
			udp dport 443 redirect to :1443; meta nfproto ipv6 tcp dport 443 redirect to :1443; }; }`))
	}
	s.crowd = s.addCrowd(t)
	return s
}

// figures returns, for each node, the sum of the metrics whose names and labels fit a pattern.
func (s *soak) figures(t *testing.T, pattern string) (sums []float64) {
	for _, address := range s.metrics {
		text, err := s.Server.Output("curl", "-sS", "http://"+address+"/metrics")
		if err != nil {
			t.Error(err)
		}
		var sum float64
		for _, found := range regexp.MustCompile(`(?m)^`+pattern+` (\S+)$`).FindAllStringSubmatch(text, -1) {
			value, _ := strconv.ParseFloat(found[1], 64)
			sum += value
		}
		sums = append(sums, sum)
	}
	return sums
}

func (s *soak) total(t *testing.T, pattern string) (total int) {
	for _, sum := range s.figures(t, pattern) {
		total += int(sum)
	}
	return total
}

// megabytes is the resident memory of the node that holds most.
func (s *soak) megabytes(t *testing.T) float64 {
	return slices.Max(s.figures(t, "process_resident_memory_bytes")) / 1e6
}

// expectUnreached fails if any of the named limits has been reached.
func (s *soak) expectUnreached(t *testing.T, limits ...string) {
	for _, limit := range limits {
		expect.Equal(t, "times over the limit on "+limit, s.total(t, fmt.Sprintf(`dyetrace_limited_total\{limit="%s"\}`, limit)), 0)
	}
}

func (s *soak) checkBrowser(t *testing.T) {
	checkReport(t, "chromium", s.visit(t, launch{Browser: "chromium"}))
}

// besideBrowser starts a load as soon as Chromium asks for the page, and requires its report to be right.
func (s *soak) besideBrowser(t *testing.T, load func()) {
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() {
		deadline := time.Now().Add(time.Minute)
		for s.total(t, `dyetrace_requests_total\S+`) == 0 && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
		}
		load()
	})
	s.checkBrowser(t)
}

// TestSoak is `make soak`. Each row has a site of its own.
func TestSoak(t *testing.T) {
	if os.Getenv("E2E_SOAK") == "" {
		t.Skip("`make soak` runs it")
	}
	rows := []struct {
		name string
		run  func(t *testing.T, nodes int)
	}{
		{"one exit", soakOneExit},
		{"one resolver", soakOneResolver},
		{"one network", soakOneNetwork},
		{"rush", soakRush},
		{"past capacity", soakPastCapacity},
		{"waiting", soakWaiting},
		{"connections", soakOpenConnections},
		{"stalled tools", soakStalledTools},
		{"watches", soakWatches},
		{"amplification", soakAmplification},
		{"floods", soakFloods},
	}
	for i, name := range []string{"one node", "two nodes"} {
		t.Run(name, func(t *testing.T) {
			for _, row := range rows {
				t.Run(row.name, func(t *testing.T) { row.run(t, i+1) })
			}
		})
	}
}

// soakFloods misbehaves in each way in turn, against the caps of a small machine.
func soakFloods(t *testing.T, nodes int) {
	s := newSoak(t, nodes, "--memory", "512MB")
	f := &flood{crowd: s.crowd}
	idle := s.total(t, "go_goroutines")
	for _, phase := range []struct {
		name string
		load func(enough <-chan struct{}) int
	}{
		{"open connections", f.holdOpen}, {"slow and silent clients", f.dawdle}, {"unfinished QUIC handshakes", f.abandonHandshakes},
		{"HTTP/2 resets and CONTINUATION frames", f.abuseHTTP2}, {"random DNS names", f.askRandomNames}, {"visits", f.visit},
	} {
		t.Run(phase.name, func(t *testing.T) {
			if nodes > 1 && strings.HasSuffix(t.Name(), "/visits") {
				t.Skip("a shared store's own maxmemory bounds its visits")
			}
			f.t = t
			s.withstand(t, phase.load)
		})
	}

	// The server's own time limits have to end what the flood left open.
	slack := 5 * nodes
	now := s.total(t, "go_goroutines")
	for deadline := time.Now().Add(2 * time.Minute); now > idle+slack && time.Now().Before(deadline); now = s.total(t, "go_goroutines") {
		time.Sleep(time.Second)
	}
	t.Logf("%d goroutines before, and %d after", idle, now)
	expect.Equal(t, "goroutines are back at their idle count", now <= idle+slack, true)
}

// withstand runs a load while a browser takes the tests, and watches the memory.
func (s *soak) withstand(t *testing.T, load func(enough <-chan struct{}) int) {
	var loading sync.WaitGroup
	var count int
	var memory []float64
	started, enough, ended := time.Now(), make(chan struct{}), make(chan struct{})
	loading.Go(func() {
		defer close(ended)
		count = load(enough)
	})
	loading.Go(func() {
		for running := true; running; {
			select {
			case <-ended:
				running = false
			case <-time.After(time.Second):
			}
			memory = append(memory, s.megabytes(t))
		}
	})
	defer func() {
		close(enough)
		loading.Wait()
		half := len(memory) / 2
		t.Logf("%d in %.0f s; at most %.0f MB in the first half and %.0f MB in the second", count, time.Since(started).Seconds(),
			slices.Max(memory[:half+1]), slices.Max(memory[half:]))
		expect.Equal(t, "within the cap on memory", slices.Max(memory) < floodMemory, true)
	}()
	time.Sleep(12 * time.Second) // for the load to build up
	s.checkBrowser(t)
}
