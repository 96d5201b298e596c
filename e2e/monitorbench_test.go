//go:build linux

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// sameFilter is the monitor's filter for this machine, in tcpdump's words. With "outbound" before it, tcpdump loses its first packet.
const sameFilter = `not (dst host 198.18.7.7 and udp dst port 51820) and (dst port 53 or dst port 853 or not (
	dst net 10.0.0.0/8 or dst net 100.64.0.0/10 or dst net 169.254.0.0/16 or dst net 172.16.0.0/12 or dst net 192.168.0.0/16 or
	dst net 224.0.0.0/3 or dst net fc00::/7 or dst net fe80::/10 or dst net ff00::/8 or dst net 2001:db8:1:2::/64)) and (ip or ip6)`

func cpuTimeOf(b *testing.B, pid int) time.Duration {
	const wholeProcess = 2 // CPUCLOCK_SCHED
	var used unix.Timespec
	expect.NoError(b, unix.ClockGettime(int32(^pid<<3|wholeProcess), &used))
	return time.Duration(used.Nano())
}

func megabytesOf(b *testing.B, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	expect.NoError(b, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	expect.NoError(b, err)
	return kilobytes * 1024 / 1e6
}

// BenchmarkMonitor runs the monitor and tcpdump side by side, on a machine with wg-quick. Its three parts report:
//
//	busy tunnel   the share of a core that each used, while one TCP connection pushed all that it could through the tunnel
//	flood         the peak resident memory of each after a million leaked flows, and how many packets the monitor missed
//	delay         the longest time from sending a packet to reading its line, in 10 tries
func BenchmarkMonitor(b *testing.B) {
	m := plant(b, planted{vpn: fullWireGuard()})
	monitor := startMonitor(b, m.Device)
	monitor.await("audit", "")
	tcpdump, err := m.Device.Start("listening on", "sh", "-c", `exec tcpdump -Z root -n -i wifi -w /dev/null "outbound and $0"`, sameFilter)
	expect.NoError(b, err)

	b.Run("busy tunnel", func(b *testing.B) {
		const length = 30 * time.Second
		ours, theirs := cpuTimeOf(b, monitor.ID()), cpuTimeOf(b, tcpdump.ID())
		pushed := m.push(b, length)
		b.ReportMetric(100*(cpuTimeOf(b, monitor.ID())-ours).Seconds()/length.Seconds(), "%core-ours")
		b.ReportMetric(100*(cpuTimeOf(b, tcpdump.ID())-theirs).Seconds()/length.Seconds(), "%core-tcpdump")
		b.ReportMetric(float64(pushed)*8/1e6/length.Seconds(), "Mbit/s")
		expect.Equal(b, "leaks", monitor.events("leak", "unknown"), nil)
	})
	b.Run("flood", func(b *testing.B) {
		const flows = 1_000_000
		m.flood(flows, func() {})
		monitor.await("leak", "")
		b.ReportMetric(megabytesOf(b, monitor.ID(), "VmHWM"), "MB-ours")
		b.ReportMetric(megabytesOf(b, monitor.ID(), "RssAnon"), "MB-ours-without-its-file")
		b.ReportMetric(megabytesOf(b, tcpdump.ID(), "VmHWM"), "MB-tcpdump")
		monitor.Stop()
		tcpdump.Stop()
		expect.Lacks(b, "tcpdump's count", tcpdump.Output(), "\n0 packets captured")
		var leaked, missed int
		for _, event := range monitor.events("leak", "unknown") {
			leaked += event.Packets
			missed += event.Missed
		}
		expect.Equal(b, "the packets that were reported or counted as missed", leaked+missed, flows)
		b.ReportMetric(float64(missed), "missed")
		b.ReportMetric(float64(len(monitor.events("leak"))), "events")
	})
	b.Run("delay", func(b *testing.B) {
		var ours, theirs []time.Duration
		for range 10 {
			ours = append(ours, m.delayOf(b, "audit", binary(), "monitor"))
			theirs = append(theirs, m.delayOf(b, "listening on", "tcpdump", "-Z", "root", "-n", "-l", "--immediate-mode", "-i", "wifi", sameFilter))
		}
		b.ReportMetric(slices.Max(ours).Seconds(), "s-ours")
		b.ReportMetric(slices.Max(theirs).Seconds(), "s-tcpdump")
	})
}

// push sends through the tunnel for some time, and returns how many bytes that was.
func (m *plantedMachine) push(b *testing.B, length time.Duration) (bytes int) {
	var listener net.Listener
	var conn net.Conn
	expect.NoError(b, m.vpnServer.Do(func() (err error) {
		listener, err = net.Listen("tcp4", ":5201")
		return err
	}))
	defer func() { _ = listener.Close() }()
	go func() {
		if received, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, received)
			_ = received.Close()
		}
	}()
	expect.NoError(b, m.Device.Do(func() (err error) {
		conn, err = net.Dial("tcp4", simnet.TunnelServer.V4.String()+":5201")
		return err
	}))
	defer func() { _ = conn.Close() }()
	expect.NoError(b, conn.SetDeadline(time.Now().Add(length)))
	block := make([]byte, 1<<20)
	for {
		written, err := conn.Write(block)
		bytes += written
		if err != nil {
			return bytes
		}
	}
}

// delayOf starts a program, waits until it is ready, and times how soon it prints a leaked packet.
func (m *plantedMachine) delayOf(b *testing.B, ready, program string, args ...string) time.Duration {
	ctx, cancel := context.WithTimeout(b.Context(), 30*time.Second)
	defer cancel()
	command := m.Device.Command(ctx, program, args...)
	output, err := command.StdoutPipe()
	expect.NoError(b, err)
	command.Stderr = command.Stdout
	expect.NoError(b, command.Start())
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	lines := bufio.NewScanner(output)
	readUntil := func(words string) {
		for lines.Scan() {
			if strings.Contains(lines.Text(), words) {
				return
			}
		}
		b.Fatalf("%s ended before it printed %q", program, words)
	}
	readUntil(ready)
	var sent time.Time
	var delay time.Duration
	m.flood(1, func() {
		sent = time.Now()
		readUntil("11.0.0.0")
		delay = time.Since(sent)
	})
	return delay
}
