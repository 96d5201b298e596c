package site

import (
	"bytes"
	_ "embed"
	"html/template"
	"net/http"
	"net/netip"
	"strings"

	"dyetrace/internal/evidence"
	"dyetrace/internal/observe"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// PageData is what the script finds in the first HTML. Its connection is the one
// that loaded the page, so the fingerprints are those of a real navigation.
type PageData struct {
	Connection evidence.Connection `json:"connection"`
	// Local is true when the server runs without a domain.
	Local bool `json:"local"`
	// BetterURL, if set, is where this page can run more of its tests.
	BetterURL     string         `json:"better_url,omitempty"`
	TreatAsPublic []netip.Prefix `json:"treat_as_public"`
}

func (s *site) page(w http.ResponseWriter, r *http.Request) error {
	host := hostOf(r)
	data := PageData{Local: s.Domain == "", TreatAsPublic: s.Classifier.TreatedAsPublic()}
	switch needsTLS := !observe.From(r).Encrypted && s.HTTPSPort != 0; {
	case needsTLS && !data.Local:
		http.Redirect(w, r, s.Origin(string(s.Domain))+"/", http.StatusFound)
		return nil
	case needsTLS:
		data.BetterURL = s.Origin(host) + "/"
	case !s.servesPage(host):
		data.BetterURL = s.Origin(string(s.Domain)) + "/"
	}
	data.Connection = s.observed(r)

	var body bytes.Buffer
	err := pageTemplate.Execute(&body, map[string]any{"Data": data, "Assets": s.assets, "CreditDBIP": s.Data.UsesDBIP()})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Security-Policy", s.pagePolicy(host))
	w.Header().Set("Permissions-Policy", "camera=(), microphone=(), geolocation=()")
	send(w, http.StatusOK, "text/html; charset=utf-8", body.Bytes())
	return nil
}

// pagePolicy allows our own files and the probes' origins, and no way to turn a
// string into markup or code.
func (l Layout) pagePolicy(host string) string {
	images, connections := []string{"'self'"}, []string{"'self'"}
	if l.DNSPort != 0 {
		images = append(images, l.Origin(l.Domain.AnyProbe()))
		connections = append(connections, l.Origin(l.Domain.AnyProbe()))
	}
	for _, path := range l.paths(host, "") {
		for _, origin := range append([]string{path.HTTP, path.HTTP3}, path.WebTransport...) {
			if origin != "" && !strings.Contains(origin, "[") { // a policy cannot name an IPv6 address
				connections = append(connections, origin)
			}
		}
	}
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src " + strings.Join(images, " ") +
		"; connect-src " + strings.Join(connections, " ") +
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}
