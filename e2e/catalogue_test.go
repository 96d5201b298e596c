//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/inspect"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/rules"
	"dyetrace/internal/rules/catalogue"
)

const chromeOnWindows = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36"

// httpClient is a program that fetches $URL, as $AGENT if that is not empty, and trusts the authority in $CA.
type httpClient struct {
	id, name, library string
	agent             string // a part of its own User-Agent
	fetch             string
	version           string // a command that prints it
}

// libcurlWith loads one of the libraries that Debian builds beside its curl.
func libcurlWith(library string) httpClient {
	flavour := strings.ToLower(library)
	fetch := `python3 libcurl.py libcurl-` + flavour + `.so.4 ` + library + ` "$URL" "$AGENT" "$CA"`
	return httpClient{"curl-" + flavour, "curl", library, "curl/", fetch, "curl --version"}
}

func pythonWith(module, agent string) httpClient {
	name := strings.TrimSuffix(module, ".request")
	version := fmt.Sprintf("python3 -c 'import %[1]s; print(%[1]s.__version__)'", module)
	fetch := `SSL_CERT_FILE="$CA" REQUESTS_CA_BUNDLE="$CA" python3 get.py ` + module + ` "$URL" "$AGENT"`
	if name == "urllib" {
		version = "python3 --version"
	}
	return httpClient{"python-" + name, "Python's " + name, "OpenSSL", agent, fetch, version}
}

func nodeWith(way, agent string) httpClient {
	fetch := `NODE_EXTRA_CA_CERTS="$CA" node get.mjs ` + way + ` "$URL" "$AGENT"`
	return httpClient{"node-" + way, "Node's " + way, "OpenSSL", agent, fetch, "node --version"}
}

func wgetWith(library string) httpClient {
	return httpClient{"wget", "wget", library, "Wget/", `wget -qO- --ca-certificate "$CA" ${AGENT:+-U "$AGENT"} "$URL"`, "wget --version"}
}

var clientsOfBothSources = []httpClient{
	{"curl", "curl", "OpenSSL", "curl/", `curl -sS --cacert "$CA" ${AGENT:+-A "$AGENT"} "$URL"`, "curl --version"},
	pythonWith("urllib.request", "Python-urllib/"),
	pythonWith("requests", "python-requests/"),
	pythonWith("httpx", "python-httpx/"),
	pythonWith("aiohttp", "aiohttp/"),
	nodeWith("https", ""),
	nodeWith("fetch", "node"),
	{"java", "Java", "JSSE", "Java", `store=$(mktemp -u); trap 'rm "$store"' EXIT
		keytool -importcert -noprompt -file "$CA" -keystore "$store" -storepass changeit >&2
		java -Djavax.net.ssl.trustStore="$store" -Djavax.net.ssl.trustStorePassword=changeit Get.java "$URL" "$AGENT"`,
		"java --version"},
}

var debiansClients = slices.Concat(clientsOfBothSources, []httpClient{
	libcurlWith("GnuTLS"),
	libcurlWith("NSS"),
	wgetWith("GnuTLS"),
	{"go", "Go", "Go's crypto/tls", "Go-http-client/", `SSL_CERT_FILE="$CA" go run get.go "$URL" "$AGENT"`, "go version"},
})

var condaForgesClients = slices.Concat(clientsOfBothSources, []httpClient{
	wgetWith("OpenSSL"),
	{"deno", "Deno", "rustls", "Deno/", `deno run -A --cert "$CA" get.mjs fetch "$URL" "$AGENT"`, "deno --version"},
	{"xh", "xh", "rustls", "xh/", `xh -I --body --verify "$CA" "$URL" ${AGENT:+"User-Agent:$AGENT"}`, "xh --version"},
})

// clientRecorder checks how the site names real clients, and keeps their profiles.
type clientRecorder struct {
	*site
	isRecording bool
	profiles    []catalogue.Profile
}

// With E2E_RECORD set, it writes the catalogue's profiles and checks no names. E2E_CLIENTS lists folders
// with conda-forge's builds, the newest first.
func TestRealClientsAreNamed(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	r := &clientRecorder{site: publicSite(t, simnet.Options{}), isRecording: os.Getenv("E2E_RECORD") != ""}
	r.tryBrowsers(t)
	for _, folder := range filepath.SplitList(os.Getenv("E2E_CLIENTS")) {
		for _, client := range condaForgesClients {
			program := strings.Fields(client.version)[0]
			if _, err := os.Stat(filepath.Join(folder, "bin", program)); err == nil {
				t.Run(client.id+" from conda-forge", func(t *testing.T) { r.tryProgram(t, client, folder+"/bin", "conda-forge") })
			}
		}
	}
	for _, client := range debiansClients {
		t.Run(client.id, func(t *testing.T) {
			r.tryProgram(t, client, "/usr/bin", "Debian 12, under that machine's TLS settings")
		})
	}
	if r.isRecording && !t.Failed() {
		content, err := toml.Marshal(catalogue.File{Profiles: r.profiles})
		expect.NoError(t, err)
		const heading = "# `make catalogue` writes this file, from what the real clients send. 2570 stands for GREASE.\n\n"
		expect.NoError(t, os.WriteFile("../internal/rules/catalogue/recorded.toml", append([]byte(heading), content...), 0o644))
	}
}

func (r *clientRecorder) keep(c evidence.Connection, about catalogue.Profile, source string) {
	sent := catalogue.Describe(c)
	about.TLS, about.HTTP2, about.Headers = sent.TLS, sent.HTTP2, sent.Headers
	about.Date, about.Source = time.Now().Format(time.DateOnly), "Recorded on Linux, from "+source
	r.profiles = append(r.profiles, about)
}

func (r *clientRecorder) expectNamed(t *testing.T, client rules.Client, name, library string, claim rules.Claim) {
	t.Helper()
	t.Log(client.Summary)
	if r.isRecording {
		return
	}
	isNamed := slices.ContainsFunc(client.Matches, func(m rules.ClientMatch) bool { return m.Name == name && m.Library == library })
	expect.Equal(t, client.Summary, []any{isNamed, client.Claim}, []any{true, claim})
}

var versionNumber = regexp.MustCompile(`\d+\.\d+`)

func (r *clientRecorder) tryProgram(t *testing.T, client httpClient, folder, source string) {
	scripts, err := filepath.Abs("testdata/clients")
	expect.NoError(t, err)
	shell := func(script, agent string) string {
		return r.run(t, "", "env", "--chdir="+scripts, "PATH="+folder+":"+os.Getenv("PATH"), "CA="+r.authority, "URL="+r.url+"/api/v1/connection",
			"AGENT="+agent, "bash", "-ec", script)
	}
	var own, disguised api.NamedConnection
	expect.NoError(t, json.Unmarshal([]byte(shell(client.fetch, "")), &own))
	expect.NoError(t, json.Unmarshal([]byte(shell(client.fetch, chromeOnWindows)), &disguised))
	ownClaim := rules.ClaimConsistent
	if client.agent == "" {
		ownClaim = rules.ClaimUnknown
	}
	r.expectNamed(t, own.Client, client.name, client.library, ownClaim)
	r.expectNamed(t, disguised.Client, client.name, client.library, rules.ClaimContradicted)

	version := versionNumber.FindString(shell(client.version, ""))
	isTaken := func(id string) bool {
		return slices.ContainsFunc(r.profiles, func(p catalogue.Profile) bool { return p.ID == id })
	}
	id := client.id
	switch {
	case !isTaken(id):
	case folder == "/usr/bin":
		id += "-debian"
	default:
		id += "-older"
	}
	about := catalogue.Profile{ID: id, Name: client.name, Release: client.name + " " + version, Library: client.library, Agent: client.agent}
	r.keep(own.Connection, about, "the build of "+source)
}

func (r *clientRecorder) tryBrowsers(t *testing.T) {
	read := func(p page) (data api.NamedConnection) {
		var sent struct {
			Connection evidence.Connection
			Client     rules.Client
		}
		expect.NoError(t, json.Unmarshal([]byte(p.Data), &sent))
		expect.Equal(t, "the TLS card", p.Sections["tls"].fact("Looks like"), sent.Client.Summary)
		return api.NamedConnection{Connection: sent.Connection, Client: sent.Client}
	}
	for _, browser := range browsers {
		engine, library := byBrowser(browser, "Chromium", "Firefox"), byBrowser(browser, "BoringSSL", "NSS")
		recording := r.capture(t)
		own := read(r.visit(t, launch{Browser: browser}))
		recording.fields(t, "quic", "frame.number")
		r.expectNamed(t, own.Client, engine, library, rules.ClaimConsistent)
		disguised := read(r.visit(t, launch{Browser: browser, UserAgent: chromeOnWindows}))
		r.expectNamed(t, disguised.Client, engine, library, byBrowser(browser, rules.ClaimConsistent, rules.ClaimContradicted))

		version, err := strconv.Atoi(rules.ReadAgent(own.HTTP.UserAgent).Version)
		expect.NoError(t, err)
		about := catalogue.Profile{
			ID: byBrowser(browser, "chrome", "firefox"), Name: engine, Release: fmt.Sprint(engine, " ", version), Library: library,
			Engine: engine, EngineVersion: version,
		}
		r.keep(own.Connection, about, "the build of Debian 12")
		flows := slices.DeleteFunc(recording.inspected(t), func(flow inspect.Flow) bool { return flow.Transport != "quic" })
		// HTTP/3 is preferred to WebTransport.
		flow := flows[max(0, slices.IndexFunc(flows, func(f inspect.Flow) bool { return strings.HasPrefix(f.TLS.ClientHello.SNI, "quic") }))]
		r.expectNamed(t, flow.Client, engine, library, rules.ClaimUnknown)
		about.ID, about.Release = about.ID+"-quic", about.Release+" over QUIC"
		r.keep(evidence.Connection{Fingerprints: evidence.Fingerprints{TLS: flow.TLS}}, about, "the build of Debian 12")
	}

	own := read(r.inWebKit(t, webKitStep{Open: r.url})[0])
	r.expectNamed(t, own.Client, "WebKitGTK", "GnuTLS", rules.ClaimConsistent)
	version := versionNumber.FindString(r.run(t, "", "dpkg-query", "--show", "--showformat=${Version}", "webkit2gtk-driver"))
	r.keep(own.Connection, catalogue.Profile{
		ID: "webkitgtk", Name: "WebKitGTK", Release: "WebKitGTK " + version, Library: "GnuTLS", Engine: "WebKit", Agent: "AppleWebKit/6",
	}, "the build of Debian 12")
}
