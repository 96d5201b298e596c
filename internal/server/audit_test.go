package server

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/expect"
)

func TestOnlyTheMachinesOwnPageGetsItsAudit(t *testing.T) {
	var audits atomic.Int32
	withAuditor := func(c *Config) {
		c.Auditor = func(context.Context) (audit.Report, error) {
			audits.Add(1)
			return audit.Report{Verdict: audit.Fail}, nil
		}
	}
	status := func(r *running, host string, header ...string) int {
		return r.ask(r.client("HTTP/1.1"), http.MethodGet, r.Layout.PlainOrigin(host)+"/api/v1/audit", header...).status
	}
	t.Run("public mode", func(t *testing.T) {
		expect.Equal(t, "status", status(start(t, withAuditor), "localhost"), 404)
	})

	local := start(t, localMode, withAuditor)
	expect.Equal(t, "from another site", status(local, "localhost", "Sec-Fetch-Site", "cross-site"), 403)
	expect.Equal(t, "from another port's page", status(local, "localhost", "Origin", "http://localhost:1"), 403)
	expect.Equal(t, "under another site's name", status(local, "rebound.example"), 404)
	expect.Equal(t, "through a proxy on this machine", status(local, "localhost", "X-Forwarded-For", "192.168.1.5"), 404)
	expect.Equal(t, "audits so far", audits.Load(), 0)
	expect.Equal(t, "from its own page", status(local, "localhost", "Sec-Fetch-Site", "same-origin"), 200)
	expect.Equal(t, "from a script", status(local, "127.0.0.1"), 200)
}
