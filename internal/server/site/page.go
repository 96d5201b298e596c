package site

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
)

//go:embed pages
var pageFiles embed.FS

var pages = template.Must(template.ParseFS(pageFiles, "pages/*.html"))

// PageData is what the script finds in the first HTML. Its connection is the one
// that loaded the page, so the fingerprints are those of a real navigation.
type PageData struct {
	Connection evidence.Connection `json:"connection"`
	// Agent is what the User-Agent of that request claims.
	Agent rules.Agent `json:"agent"`
	// Client is what that connection looks like.
	Client rules.Client `json:"client"`
	// Local is true when the server is no public site.
	Local bool `json:"local"`
	// NoZone is true on a public site that cannot test DNS.
	NoZone bool `json:"no_zone,omitempty"`
	// BetterURL, if set, is where this page can run more of its tests.
	BetterURL     string         `json:"better_url,omitempty"`
	TreatAsPublic []netip.Prefix `json:"treat_as_public"`
	// TwinOrigin is set in local mode: it is the HTTPS page's origin on the plain page, and the other way round.
	// The two share a remembered network with each other, and with no other origin.
	TwinOrigin string `json:"twin_origin,omitempty"`
	// Findings are those of the rules that need only the connection.
	Findings []rules.Finding `json:"findings"`
	// Forwarded holds the addresses that forwarding headers pass on.
	Forwarded []evidence.Endpoint `json:"forwarded,omitempty"`
	// Downloads is true if missing IP data may still arrive.
	Downloads bool              `json:"downloads"`
	Outside   *api.OutsideOffer `json:"outside,omitempty"`
	// OffersAudit is true if the page may ask for an audit of the machine that it runs on.
	OffersAudit bool `json:"offers_audit,omitempty"`
	// Tool is set only on a tool's page.
	Tool *ToolData `json:"tool,omitempty"`
	// Watch is set only on the watch page.
	Watch *WatchData `json:"watch,omitempty"`
}

func (s *site) page(w http.ResponseWriter, r *http.Request) error {
	host, template, path := hostOf(r), "report.html", "/"
	tool := catalog().tool(r.PathValue("tool"))
	switch {
	case tool != nil:
		template, path = "tool.html", "/tools/"+tool.ID
	case r.URL.Path == watchPath:
		template, path = "watch.html", watchPath
	case r.URL.Path != path:
		return s.notFound(w, r)
	}
	data := PageData{Local: !s.IsPublic(), TreatAsPublic: s.Classifier.TreatedAsPublic(), Downloads: s.Downloads, Outside: s.outsideOffer(r)}
	data.NoZone = s.LacksZone()
	data.OffersAudit = s.offersAudit(r)
	needsTLS := !observe.From(r).Encrypted && s.HTTPSPort != 0
	switch {
	case needsTLS && !data.Local:
		http.Redirect(w, r, s.Origin(s.MainHost())+path, http.StatusFound)
		return nil
	case needsTLS:
		data.BetterURL = s.Origin(host) + path
	case !s.servesPage(host):
		data.BetterURL = s.Origin(s.MainHost()) + path
	}
	data.TwinOrigin = s.twinOrigin(r)
	data.Connection = s.observed(r)
	data.Agent = rules.ReadAgent(data.Connection.HTTP.UserAgent)
	client, clientFindings := rules.JudgeClient(data.Connection)
	data.Client = client
	data.Findings = append(rules.JudgeClues(data.Connection, s.Classifier), clientFindings...)
	for _, addr := range rules.Forwarded(data.Connection) {
		data.Forwarded = append(data.Forwarded, s.Data.Lookup(addr))
	}
	if tool != nil {
		data.Tool = s.toolData(r, tool)
	}
	if path == watchPath {
		data.Watch = s.watchData()
	}
	return s.render(w, r, http.StatusOK, template, data)
}

// twinOrigin returns the origin of the same site under the other scheme, if local mode serves both.
func (s *site) twinOrigin(r *http.Request) string {
	switch {
	case s.IsPublic() || s.HTTPPort == 0 || s.HTTPSPort == 0:
		return ""
	case observe.From(r).Encrypted:
		return s.PlainOrigin(hostOf(r))
	default:
		return s.Origin(hostOf(r))
	}
}

// dropSlash sends a visitor from a tool's path with a slash at its end to the one without.
func (s *site) dropSlash(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("tool")
	if name != "" && catalog().tool(name) == nil {
		return s.notFound(w, r)
	}
	http.Redirect(w, r, strings.TrimSuffix("/tools/"+name, "/"), http.StatusMovedPermanently)
	return nil
}

// article serves a page of prose, which may speak of how this server is set up.
func (s *site) article(name string) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.render(w, r, http.StatusOK, name, s.Config)
	}
}

// notFound answers a browser with a page, and any other client with a problem document.
func (s *site) notFound(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet || !strings.Contains(r.Header.Get("Accept"), "text/html") || strings.HasPrefix(r.URL.Path, "/api/") {
		return errNoRoute
	}
	return s.render(w, r, http.StatusNotFound, "not-found.html", nil)
}

func (s *site) render(w http.ResponseWriter, r *http.Request, status int, name string, data any) error {
	var body bytes.Buffer
	// DB-IP's data may be downloaded while the page is open, so the page credits it in advance.
	err := pages.ExecuteTemplate(&body, name, map[string]any{
		"Data": data, "Assets": s.assets, "Catalog": catalog(), "Contact": s.Contact,
		"CreditDBIP": s.Data.UsesDBIP() || s.Downloads,
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Security-Policy", s.pagePolicy(hostOf(r)))
	w.Header().Set("Permissions-Policy", "camera=(), microphone=(), geolocation=()")
	sendCompressed(w, r, status, "text/html; charset=utf-8", body.Bytes())
	return nil
}

// pagePolicy returns the page's Content-Security-Policy. It allows only our own files and the origins that probes
// go to. It also forbids turning a string into markup or code.
func (l Layout) pagePolicy(host string) string {
	images, connections := []string{"'self'"}, []string{"'self'"}
	if l.Domain != "" {
		connections = append(connections, l.Origin(string(l.Domain)))
	}
	if l.DNSPort != 0 {
		images = append(images, l.Origin(l.Domain.AnyProbe()))
		connections = append(connections, l.Origin(l.Domain.AnyProbe()))
	}
	connections = append(connections, l.probeOrigins(host)...)
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src " + strings.Join(images, " ") +
		"; connect-src " + strings.Join(connections, " ") +
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types session"
}

// probeOrigins returns where the page may send its probes. A policy cannot name an IPv6 address. A site without a zone
// has to be reached by one, and its addresses may change while a page is open, so it allows any host on its own ports.
func (l Layout) probeOrigins(pageHost string) (origins []string) {
	if l.LacksZone() {
		origins = []string{l.Origin("*")}
		if l.QUICPort != 0 {
			origins = append(origins, l.quicOrigin("*"))
		}
		return slices.Compact(origins)
	}
	for _, path := range l.paths(pageHost, "") {
		for _, origin := range append([]string{path.HTTP, path.HTTP3}, path.WebTransport...) {
			if origin != "" && !strings.Contains(origin, "[") {
				origins = append(origins, origin)
			}
		}
	}
	return origins
}
