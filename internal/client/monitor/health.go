package monitor

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"dyetrace/internal/device/leaks"
)

// longestStall is far more than the detector takes between two rounds of its work.
const longestStall = 15 * time.Second

// faultIn says why the VPN is not healthy, or is empty. It names no address and no program, since others may read it.
func faultIn(status leaks.Status, found findings, unhealthyFor time.Duration, now time.Time) string {
	ago := func(then time.Time) time.Duration { return now.Sub(then).Round(time.Second) }
	switch {
	case now.Sub(status.LastLeak) < unhealthyFor:
		return fmt.Sprintf("Something leaked %s ago.", ago(status.LastLeak))
	case status.Tunnel == "":
		return "The tunnel is down."
	case now.Sub(status.LastGap) < unhealthyFor:
		return fmt.Sprintf("Some packets could not be examined %s ago.", ago(status.LastGap))
	case now.Sub(status.At) > longestStall:
		return fmt.Sprintf("The monitor has been stuck for %s.", ago(status.At))
	case found.checkFails:
		return "The last check from outside failed."
	case found.checksGetNoAnswer:
		return "The checks from outside get no answer."
	}
	return ""
}

func (m *Monitor) fault() string {
	return faultIn(m.detector.Status(), m.readFindings(), m.options.UnhealthyFor, time.Now())
}

// Handler serves /healthz and /metrics.
func (m *Monitor) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.metrics(), promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		if fault := m.fault(); fault != "" {
			http.Error(w, fault, http.StatusServiceUnavailable)
			return
		}
		text := "The tunnel is up, and no packet has leaked lately."
		if m.readFindings().auditFails {
			text += " But the last audit found that IPv4, IPv6 or DNS can."
		}
		_, _ = io.WriteString(w, text+"\n")
	})
	return mux
}

func (m *Monitor) metrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	gauge := func(name, help string, read func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "dyetrace_monitor_" + name, Help: help}, read)
	}
	flag := func(name, help string, holds func() bool) {
		gauge(name, help, func() float64 {
			if holds() {
				return 1
			}
			return 0
		})
	}
	counter := func(name, help string, read func() int64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: "dyetrace_monitor_" + name, Help: help}, func() float64 { return float64(read()) })
	}
	status := m.detector.Status
	flag("healthy", "1 if /healthz answers 200.", func() bool { return m.fault() == "" })
	flag("tunnel_up", "1 if a tunnel leads to the internet, and answers.", func() bool { return status().Tunnel != "" })
	flag("audit_failing", "1 if the last audit found that IPv4, IPv6 or DNS leaks.", func() bool { return m.readFindings().auditFails })
	flag("check_failing", "1 if the last check from outside failed.", func() bool { return m.readFindings().checkFails })
	counter("leaked_packets_total", "Packets that left outside the tunnel.", func() int64 { return status().LeakedPackets })
	counter("missed_packets_total", "Packets that could not be examined.", func() int64 { return status().MissedPackets })
	gauge("last_leak_timestamp_seconds", "When a packet last leaked, or 0.", func() float64 {
		return float64(max(0, status().LastLeak.Unix()))
	})
	if m.webhook != nil {
		gauge("alerts_waiting", "Alerts that have not been sent yet.", func() float64 { return float64(m.webhook.countWaiting()) })
	}
	return registry
}
