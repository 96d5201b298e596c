package doctor

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server"
)

func TestWhatAProxyDoesToNames(t *testing.T) {
	const domain = "leak.example"
	// Each slip changes what the server says that it saw, or returns false if another site answers.
	for want, slip := range map[string]func(host string, seen *evidence.Connection) bool{
		"ok HTTP: the proxy adds nothing": func(string, *evidence.Connection) bool { return true },
		"fail HTTP: the proxy does not pass on ipv4." + domain: func(host string, _ *evidence.Connection) bool {
			return strings.HasPrefix(host, domain)
		},
		"fail HTTP: the proxy replaces the Host": func(_ string, seen *evidence.Connection) bool {
			seen.Headers[0].Value = "127.0.0.1:8080"
			return true
		},
		"pass --trusted-proxy 127.0.0.1.": func(_ string, seen *evidence.Connection) bool {
			seen.TCP.Code, seen.Headers = "", append(seen.Headers, evidence.Header{Name: "x-forwarded-for", Value: "192.0.2.9"})
			return true
		},
	} {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen := evidence.Connection{Headers: []evidence.Header{{Name: "Host", Value: r.Host}}}
			seen.IP.Address, seen.TCP.Code = netip.MustParseAddr("127.0.0.1"), evidence.BehindProxy
			for name := range marks {
				if value := r.Header.Get(name); value != "" {
					seen.Headers = append(seen.Headers, evidence.Header{Name: name, Value: value})
				}
			}
			if slip(r.Host, &seen) {
				_ = json.NewEncoder(w).Encode(seen)
			}
		}))
		e := newExam(server.Config{Domain: domain})
		e.Proxies.From = []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32")}
		d := door{service: "http", at: netip.MustParseAddrPort(front.Listener.Addr().String()), knock: knockWeb("http://"+domain+":9080", nil)}
		f := e.judgeProxy(t.Context(), d.try(t.Context()))
		expect.Contains(t, "the finding", fmt.Sprint(f.Status, " ", f.Summary, f.Fix), want)
		front.Close()
	}
}
