package serve_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/server/limits/capacity"
	"dyetrace/internal/server/readyfile"
)

// largestSources are the sources that take the most memory to load.
var largestSources = []string{"hosting-ipv4", "icloud-relay", "dbip-city", "as-metadata"}

// These figures are in /proc/PID/status or in the server's metrics.
const (
	peakKilobytes   = "VmHWM:"
	refusedTCP      = `dyetrace_limited_total{limit="tcp"}`
	refusedQUIC     = `dyetrace_limited_total{limit="quic"}`
	refusedRequests = `dyetrace_limited_total{limit="requests"}`
)

var watchedFigures = []string{
	peakKilobytes, "RssAnon:", "RssFile:",
	"dyetrace_visit_bytes", "dyetrace_requests_in_flight", `dyetrace_connections{kind="tcp"}`, `dyetrace_connections{kind="quic"}`,
	refusedTCP, refusedQUIC, refusedRequests,
}

// The server has to stay within its memory when every cap is filled and it replaces its largest data files at the same time.
func TestMemoryThroughAnUpdate(t *testing.T) {
	expect.FullRun(t)
	dbip := os.Getenv("DYETRACE_TEST_DBIP")
	if dbip == "" {
		dbip = writeCityStandIns(t)
	}
	machine := capacity.ThisMachine()
	machine.Memory = megabytesToFit(t) * 1e6
	binary := filepath.Join(t.TempDir(), "dyetrace")
	expect.NoError(t, exec.Command("go", "build", "-o", binary, "dyetrace/cmd/dyetrace").Run())
	dataDir := t.TempDir()
	release := make(chan struct{})
	publisher := mockPublisher(t, dbip, release)

	update := exec.Command(binary, append([]string{"data", "update"}, dataFlags(dataDir, publisher, "")...)...)
	if output, err := update.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	expect.NoError(t, os.Symlink(filepath.Join(dbip, "dbip-city-ipv4.mmdb"), filepath.Join(dataDir, "ipv4.mmdb")))

	// Under a new URL each source is due again. The publisher holds the downloads back while the caps fill up,
	// for a little less than the 30 s after which a download gives up.
	timer := time.AfterFunc(25*time.Second, func() { close(release) })
	defer timer.Stop()
	ready, sourcesLoaded := startServer(t, binary,
		append(dataFlags(dataDir, publisher, "?hold"), "--memory", fmt.Sprint(machine.Memory/1e6, "MB")))

	ctx, stop := context.WithTimeout(t.Context(), 4*time.Minute)
	s := &siege{ctx: ctx, address: fmt.Sprint("127.0.0.1:", ready.Ports["https"]), caps: machine.Caps()}
	defer s.workers.Wait()
	defer stop()
	s.fillVisits()
	s.fillConnections()

	peaks := map[string]float64{}
	isThrough := func() bool {
		capsWereMet := peaks[refusedTCP] > 0 && peaks[refusedQUIC] > 0 && peaks[refusedRequests] > 0
		return capsWereMet && int(sourcesLoaded.Load()) >= len(largestSources)
	}
	for !isThrough() {
		if ctx.Err() != nil {
			t.Fatalf("%d sources were loaded, and the peaks were %v", sourcesLoaded.Load(), peaks)
		}
		figures := readFigures(t, ready)
		for _, name := range watchedFigures {
			peaks[name] = max(peaks[name], findFigure(figures, name))
		}
		s.pause(250 * time.Millisecond)
	}
	for _, name := range watchedFigures {
		t.Logf("%s %.0f", name, peaks[name])
	}
	expect.Equal(t, "it fits", peaks[peakKilobytes]*1024 < float64(machine.Memory), true)
}

// megabytesToFit is 512, unless DYETRACE_TEST_MEGABYTES says otherwise.
func megabytesToFit(t *testing.T) int64 {
	megabytes, err := strconv.ParseInt(cmp.Or(os.Getenv("DYETRACE_TEST_MEGABYTES"), "512"), 10, 64)
	expect.NoError(t, err)
	return megabytes
}

// dataFlags turns on only the largest sources, and points them at the publisher.
func dataFlags(dataDir, publisher, query string) []string {
	flags := []string{"--data-dir", dataDir, "--source", "all=off"}
	for _, name := range largestSources {
		flags = append(flags, "--source", name+"="+publisher+"/"+name+query)
	}
	return flags
}

// startServer returns once the server listens. The counter says how often it has loaded new IP data since.
func startServer(t *testing.T, binary string, moreFlags []string) (readyfile.Content, *atomic.Int32) {
	readyPath := filepath.Join(t.TempDir(), "ready")
	args := []string{
		"serve", "--https", "127.0.0.1:0", "--http", "off", "--stun", "off", "--metrics", "127.0.0.1:0", "--rate-limits", "off",
		"--resolver", "127.0.0.1:1", "--ready-file", readyPath,
	}
	serve := exec.Command(binary, append(args, moreFlags...)...)
	log, err := serve.StderrPipe()
	expect.NoError(t, err)
	expect.NoError(t, serve.Start())
	t.Cleanup(func() {
		_ = serve.Process.Kill()
		_ = serve.Wait()
	})

	var sourcesLoaded atomic.Int32
	go func() {
		lines := bufio.NewScanner(log)
		for lines.Scan() {
			if strings.Contains(lines.Text(), "IP data loaded") {
				sourcesLoaded.Add(1)
			}
		}
	}()
	var ready readyfile.Content
	expect.Eventually(t, "it is ready", func() bool {
		ready, err = readyfile.Read(readyPath)
		return err == nil
	})
	return ready, &sourcesLoaded
}

// readFigures returns the status of the server's process, followed by its metrics.
func readFigures(t *testing.T, ready readyfile.Content) string {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", ready.Ports["metrics"]))
	expect.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	metrics, _ := io.ReadAll(response.Body)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", ready.PID))
	expect.NoError(t, err)
	return string(status) + string(metrics)
}

// findFigure returns the number on the line that begins with a name, or 0.
func findFigure(figures, name string) float64 {
	_, rest, _ := strings.Cut(figures, "\n"+name)
	var value float64
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// mockPublisher serves DB-IP's larger file, and stand-ins of the real size for the other large sources.
// A request with the query "hold" is not answered until release is closed.
func mockPublisher(t *testing.T, dbip string, release <-chan struct{}) (url string) {
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("hold") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		switch r.URL.Path {
		case "/dbip-city":
			http.ServeFile(w, r, filepath.Join(dbip, "dbip-city-ipv6.mmdb"))
		case "/icloud-relay":
			writePrefixes(w, 287_000)
		case "/hosting-ipv4":
			writePrefixes(w, 45_000)
		case "/as-metadata":
			writeNetworks(w, 120_000)
		}
	}))
	t.Cleanup(publisher.Close)
	return publisher.URL
}

// writePrefixes leaves a gap after each prefix, so that no two can be merged.
func writePrefixes(w io.Writer, count int) {
	out := bufio.NewWriter(w)
	for i := range count {
		_, _ = fmt.Fprintf(out, "%d.%d.%d.%d/31\n", 11+(i>>15), (i>>7)&255, ((i>>1)&63)*4, (i&1)*4)
	}
	_ = out.Flush()
}

func writeNetworks(w io.Writer, count int) {
	out := bufio.NewWriter(w)
	before := "["
	for i := range count {
		_, _ = fmt.Fprintf(out, `%s{"asn": %d, "metadata": {"category": "isp", "description": "%0430d"}}`, before, i+1, i)
		before = ","
	}
	_, _ = out.WriteString("]")
	_ = out.Flush()
}

// writeCityStandIns writes files of the size of DB-IP's two city files, and returns their folder. Each record
// is padded, so that look-ups of random addresses bring the whole file into memory.
func writeCityStandIns(t *testing.T) string {
	const blocks = 3584 // of /12 in the unicast part of IPv4, and as many of /15 in IPv6
	dir := t.TempDir()
	write := func(name string, megabytes int, block func(i int) string) {
		records := map[string]mmdbtype.Map{}
		for i := range blocks {
			record := ipdatatest.City("NL", "Netherlands", "North Holland", fmt.Sprint("Town ", i), "Europe/Amsterdam")
			record["padding"] = mmdbtype.String(fmt.Sprintf("%0*d", megabytes*1e6/blocks, i))
			records[block(i)] = record
		}
		ipdatatest.Write(t, filepath.Join(dir, name), "DBIP-City-Lite", records)
	}
	write("dbip-city-ipv4.mmdb", 63, func(i int) string { return fmt.Sprintf("%d.%d.0.0/12", i/16, i%16*16) })
	write("dbip-city-ipv6.mmdb", 71, func(i int) string { return fmt.Sprintf("%x::/15", 0x2004+2*i) })
	return dir
}
