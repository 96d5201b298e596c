package check_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"dyetrace/internal/cli/clitest"
	"dyetrace/internal/server/readyfile"
)

func TestMain(m *testing.M) {
	clitest.Main(m)
}

func TestScripts(t *testing.T) {
	clitest.Run(t, "testdata", clitest.Words{"ready": awaitReady, "hostile": hostile, "mirror": clitest.Mirror})
}

// awaitReady is `ready FILE`. It waits for a ready file, and puts what that names in $URL and $CERTIFICATE.
func awaitReady(ts *testscript.TestScript, _ bool, args []string) {
	deadline := time.Now().Add(time.Minute)
	for time.Now().Before(deadline) {
		if ready, err := readyfile.Read(ts.MkAbs(args[0])); err == nil {
			ts.Setenv("URL", ready.URL)
			ts.Setenv("CERTIFICATE", ready.Certificate)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
	ts.Fatalf("the server never got ready")
}

// hostile is `hostile`. It serves escape sequences wherever a check prints text, and puts its URL in $HOSTILE.
func hostile(ts *testscript.TestScript, _ bool, _ []string) {
	const escapes = `"a\u001b[2J\u009b2J\u0007b"`
	const visit = `{
		"id": "x",
		"http": [{
			"address": "198.51.100.7",
			"version": 4,
			"scope": "public",
			"network": {"asn": 1, "organization": ` + escapes + `},
			"location": {"country_code": ` + escapes + `}
		}],
		"classification": {"summary": ` + escapes + `}
	}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, visit)
	}))
	ts.Defer(server.Close)
	ts.Setenv("HOSTILE", server.URL)
}
