package server

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/netsim/dnstest"
	"dyetrace/internal/server/site"
)

func TestHomeAnswersEachClientInItsKind(t *testing.T) {
	r := start(t)
	for want, headers := range map[string][][]string{
		"127.0.0.1\n": {
			{"User-Agent", "curl/8.5.0"},
			{"User-Agent", "Wget/1.21"},
			{"User-Agent", "HTTPie/3.2"},
			{"User-Agent", "Mikrotik/7.x Fetch"},
			{"User-Agent", "x", "Accept", "text/plain"},
		},
		`{"ip":"127.0.0.1","ip_decimal":2130706433,`: {{"User-Agent", "curl/8.5.0", "Accept", "application/json"}},
		"<!doctype html>": {{"User-Agent", "curl/8.5.0", "Accept", "text/html"}, {"User-Agent", "Mozilla/5.0", "Accept", "*/*"}},
	} {
		for _, header := range headers {
			expect.Equal(t, strings.Join(header, " "), strings.HasPrefix(r.ask(r.client("HTTP/2.0"), "GET", "/", header...).body, want), true)
		}
	}
	expect.Equal(t, "over plain HTTP", r.ask(r.client("HTTP/1.1"), "GET", r.Layout.PlainOrigin(domain)).body, "127.0.0.1\n")
}

func TestScriptsAreAnsweredAsCurlIs(t *testing.T) {
	r := start(t)
	client, plain := r.client("HTTP/1.1"), r.Layout.PlainOrigin(domain)
	curlsPort := r.ask(client, "GET", plain+"/port/22", "User-Agent", "curl/8.5.0").body
	for _, agent := range []string{
		"Mozilla/5.0 (Windows NT; Windows NT 10.0; de-DE) WindowsPowerShell/5.1.19041.4522",
		"Mozilla/5.0 (Linux; Debian GNU/Linux 12; ) PowerShell/7.5.0-rc.1",
		"python-requests/2.28.1", "Python-urllib/3.11", "python-urllib3/2.2.1", "python-httpx/0.27.0", "uclient-fetch", "node",
		"", "axios/1.7.2", "Python/3.11 aiohttp/3.8.4", "Deno/2.8.0", "Java-http-client/17.0.15", "okhttp/4.12.0", "Ruby", "libwww-perl/6.68",
	} {
		expect.Equal(t, agent+" at /", r.ask(client, "GET", plain, "User-Agent", agent).body, "127.0.0.1\n")
		expect.Equal(t, agent+" at /port/22", r.ask(client, "GET", plain+"/port/22", "User-Agent", agent).body, curlsPort)
	}

	const firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
	expect.Contains(t, "a browser at /port/22", r.ask(client, "GET", plain+"/port/22", "User-Agent", firefox).body, "Another site's page")
	expect.Lacks(t, "curl at /port/22", curlsPort, "Another site's page")
}

func TestTLSRoutesAgreeWithOurOwn(t *testing.T) {
	r := start(t)
	for version, name := range map[string]string{"HTTP/1.1": "HTTP/1.1", "HTTP/2.0": "h2", "HTTP/3.0": "h3"} {
		client := r.client(version)
		own := r.connection(client)
		clean := decode[map[string]string](t, r.ask(client, "GET", "/api/clean").body)
		leaks := decode[map[string]string](t, r.ask(client, "GET", "/tls/json").body)
		expect.Equal(t, version, []string{clean["ja4"], clean["ja3_hash"], clean["http_version"], leaks["ja3n_text"], leaks["ja4_r"]},
			[]string{own.TLS.JA4, own.TLS.JA3Hash, name, own.TLS.JA3N, own.TLS.JA4Raw})
		expect.Equal(t, "no Akamai string", clean["akamai"] == "-", name != "h2")
		expect.Contains(t, "ja4_ro keeps the server name", leaks["ja4_ro"], "_0000,")

		all := r.ask(client, "GET", "/api/all", "Cookie", "a=crumbs").body
		openings := map[string]string{"HTTP/1.1": `"http1":{"headers":["Host: `, "h2": `{"frame_type":"SETTINGS","length":`}
		expect.Contains(t, version, all, openings[name], `"server_name (0)"`, `"TLS_AES_128_GCM_SHA256"`)
		expect.Lacks(t, version, all, "crumbs")
	}
	expect.Equal(t, "without TLS", r.ask(r.client("HTTP/1.1"), "GET", r.Layout.PlainOrigin(domain)+"/api/clean").status, http.StatusBadRequest)
}

func TestHeadAndErrorsAreEchoIPs(t *testing.T) {
	r := start(t)
	client, plain := r.client("HTTP/1.1"), r.Layout.PlainOrigin(domain)
	expect.Equal(t, "HEAD from a monitor", r.ask(client, "HEAD", plain, "User-Agent", "Mozilla/5.0 (compatible; Monitor)").status, 204)
	expect.Equal(t, "HEAD for the page", r.ask(client, "HEAD", "/", "Accept", "text/html").status, 200)
	for _, path := range []string{"/port/foo", "/port/0", "/json?ip=foo", "/country?ip=foo", "/?ip=foo"} {
		got := decode[struct {
			Status        int
			Error, Detail string
		}](t, r.ask(client, "GET", path).body)
		expect.Equal(t, path, []any{got.Status, got.Error != "", got.Error}, []any{400, true, got.Detail})
	}
	expect.Lacks(t, "an error of our own API", r.ask(client, "GET", "/api/v1/visits/x").body, `"error"`)
}

// firstWrite keeps the first bytes that a client sends.
type firstWrite struct {
	net.Conn
	sent []byte
}

func (c *firstWrite) Write(p []byte) (int, error) {
	if c.sent == nil {
		c.sent = slices.Clone(p)
	}
	return c.Conn.Write(p)
}

func TestPeetRoutesGiveWhatTheClientSent(t *testing.T) {
	r := start(t)
	socket := &firstWrite{Conn: r.dial("tcp", "https")}
	client := r.client("HTTP/1.1")
	transport := client.Transport.(*http.Transport)
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	transport.TLSClientConfig.MaxVersion = tls.VersionTLS12

	raw := decode[site.PeetRaw](t, r.ask(client, "GET", "/api/raw").body)
	const recordHeader = 5
	hello := socket.sent[recordHeader:]
	expect.Equal(t, "the hello", raw, site.PeetRaw{Hex: hex.EncodeToString(hello), Base64: base64.StdEncoding.EncodeToString(hello)})

	all := decode[site.PeetAll](t, r.ask(client, "GET", "/api/all").body)
	expect.Equal(t, "/api/tls", decode[site.PeetTLSOnly](t, r.ask(client, "GET", "/api/tls").body).TLS, all.TLS)
	expect.Equal(t, "versions", []string{all.TLS.HelloVersion, all.TLS.NegotiatedVersion}, []string{"771", "771"})
	if runtime.GOOS == "linux" {
		packet := all.Packet
		expect.Equal(t, "the packet", []int{int(packet.SourcePort), int(packet.DestinationPort), packet.IP.Version, packet.IP.TTL},
			[]int{socket.LocalAddr().(*net.TCPAddr).Port, int(r.Sockets["https"].Port), 4, 64})
	}
}

func TestPeetAllDescribesHTTP3(t *testing.T) {
	r := start(t)
	client := r.client("HTTP/3.0")
	transport := client.Transport.(*http3.Transport)
	transport.EnableDatagrams, transport.MaxResponseHeaderBytes = true, 50000
	transport.AdditionalSettings = map[uint64]uint64{0x4242: 7}

	all := decode[site.PeetAll](t, r.ask(client, "GET", "/api/all").body)
	expect.Equal(t, "the settings", all.HTTP3.Settings, []site.PeetHTTP3Setting{
		{ID: 6, Name: "SETTINGS_MAX_FIELD_SECTION_SIZE", Value: 50000},
		{ID: 0x33, Name: "SETTINGS_H3_DATAGRAM", Value: 1},
		{ID: 0x4242, Name: "UNKNOWN_16962", Value: 7},
	})
	expect.Equal(t, "the rest", []any{all.HTTP3.Akamai, all.HTTP3.SupportsDatagrams, all.HTTP3.Version, all.TLS.NegotiatedVersion},
		[]any{"6:50000;51:1;16962:7|a,m,p,s", true, uint32(1), "772"})
	expect.Equal(t, "there is no TCP", all.Packet == nil, true)
}

// Each operation is called. What needs other hosts is refused here, and held to the problem's schema.
func TestAnswersFitTheOpenAPIFile(t *testing.T) {
	resolver := dnstest.Serve(t, "name.example. A 198.51.100.7", dnstest.Options{})
	r := start(t, examplesArePublic, withLabKey, func(c *Config) {
		c.Resolver, c.PublicResolvers, c.Blocklists = rdns.Via(resolver.Address), []netip.AddrPort{resolver.Address}, []string{"list.example"}
	})
	document, err := openapi3.NewLoader().LoadFromData([]byte(r.ask(r.client("HTTP/2.0"), "GET", "/openapi.json").body))
	expect.NoError(t, err)
	expect.NoError(t, document.Validate(t.Context()))
	for _, schema := range document.Components.Schemas {
		if schema.Value.OneOf == nil {
			schema.Value.WithoutAdditionalProperties()
		}
	}
	refused := "/api/v1/audit /api/v1/real-connection /api/v1/ports /api/v1/proxy /api/v1/proxy/judge/{token} /port/{port}"
	for _, version := range versions {
		client := r.client(version)
		for path, item := range document.Paths.Map() {
			for method, operation := range item.Operations() {
				id, label := "", ""
				if strings.Contains(path, "/lab/") {
					log := decode[evidence.LabTicket](t, r.ask(client, "POST", evidence.LabLogsPath, evidence.LabKeyHeader, labKey).body)
					id, label = log.ID, log.Token+"-1"
				} else if strings.Contains(path, "{id}") {
					id = decode[api.Plan](t, r.ask(client, "POST", "/api/v1/visits").body).ID
				}
				target := strings.NewReplacer("{address}", "198.51.100.7", "{id}", id, "{label}", label, "{port}", "22", "{token}", "x").Replace(path)
				got := r.ask(client, method, target+"?name=name.example", evidence.LabKeyHeader, labKey)
				response := operation.Responses.Status(got.status)
				needsTCP := path == "/api/v1/padding" && strings.HasPrefix(version, "HTTP/3")
				expect.Equal(t, method+" "+path+" is refused", response == nil, strings.Contains(refused+" ", path+" ") || needsTCP)
				if response == nil {
					response = operation.Responses.Default()
				}
				kind := got.header.Get("Content-Type")
				if content := response.Value.Content.Get(kind); strings.HasSuffix(kind, "json") {
					if err := content.Schema.Value.VisitJSON(decode[any](t, got.body)); err != nil {
						t.Errorf("%s %s: %.300s", method, path, err)
					}
				} else {
					expect.Equal(t, path+" has a body", content != nil, got.body != "")
				}
			}
		}
	}
}
