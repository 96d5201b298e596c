package site

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/language/display"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/userinput"
	"dyetrace/internal/terminal"
)

// This file offers the routes of echoip, the program behind ifconfig.co, with the same paths and answers.

// EchoIP is the answer at /json.
type EchoIP struct {
	IP         netip.Addr   `json:"ip"`
	Decimal    *big.Int     `json:"ip_decimal"`
	Country    string       `json:"country,omitempty"`
	CountryISO string       `json:"country_iso,omitempty"`
	CountryEU  bool         `json:"country_eu"`
	Region     string       `json:"region_name,omitempty"`
	RegionCode string       `json:"region_code,omitempty"`
	ZIP        string       `json:"zip_code,omitempty"`
	City       string       `json:"city,omitempty"`
	Latitude   *float64     `json:"latitude,omitempty"`
	Longitude  *float64     `json:"longitude,omitempty"`
	TimeZone   string       `json:"time_zone,omitempty"`
	ASN        string       `json:"asn,omitempty"`
	ASNOrg     string       `json:"asn_org,omitempty"`
	Hostname   string       `json:"hostname,omitempty"`
	UserAgent  *EchoProduct `json:"user_agent,omitempty"`
}

// EchoProduct is a User-Agent, split after its first product.
type EchoProduct struct {
	Product  string `json:"product,omitempty"`
	Version  string `json:"version,omitempty"`
	Comment  string `json:"comment,omitempty"`
	RawValue string `json:"raw_value"`
}

// EchoPort is the answer at /port/N.
type EchoPort struct {
	IP        netip.Addr `json:"ip"`
	Port      uint16     `json:"port"`
	Reachable bool       `json:"reachable"`
}

// EchoHealth is the answer at /health.
type EchoHealth struct {
	Status string `json:"status"`
}

var (
	europeanUnion = strings.Fields("AT BE BG CY CZ DE DK EE ES FI FR GR HR HU IE IT LT LU LV MT NL PL PT RO SE SI SK")
	product       = regexp.MustCompile(`^([^/]*)(?:/(\d\S*)?\s*(.*))?`)
)

// echoFields are the routes that answer with one line.
var echoFields = map[string]func(EchoIP) string{
	"/ip":          func(e EchoIP) string { return e.IP.String() },
	"/country":     func(e EchoIP) string { return e.Country },
	"/country-iso": func(e EchoIP) string { return e.CountryISO },
	"/city":        func(e EchoIP) string { return e.City },
	"/asn":         func(e EchoIP) string { return e.ASN },
	"/asn-org":     func(e EchoIP) string { return e.ASNOrg },
	"/coordinates": func(e EchoIP) string {
		if e.Latitude == nil || e.Longitude == nil {
			return ""
		}
		return fmt.Sprintf("%.6f,%.6f", *e.Latitude, *e.Longitude)
	},
}

func echoHealth(w http.ResponseWriter, _ *http.Request) error {
	return routing.WriteJSON(w, http.StatusOK, EchoHealth{"OK"})
}

// home gives a browser the report, and a script its address.
func (s *site) home(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Vary", "Accept, User-Agent")
	accept := r.Header.Get("Accept")
	switch {
	case strings.Contains(accept, "text/html"):
	case r.Method == http.MethodHead: // Uptime monitors ask this way.
		w.WriteHeader(http.StatusNoContent)
		return nil
	case strings.HasPrefix(accept, "application/json"):
		return s.asEchoIP(s.echoJSON)(w, r)
	case strings.HasPrefix(accept, "text/plain") || isScript(r.UserAgent()):
		return s.asEchoIP(s.echoLine("/ip"))(w, r)
	}
	return s.page(w, r)
}

// asEchoIP wraps a route that describes the caller's address, or the one in its parameter "ip".
func (s *site) asEchoIP(handle routing.Handler) routing.Handler {
	return withEchoErrors(func(w http.ResponseWriter, r *http.Request) error {
		if r.URL.Query().Has("ip") && r.Method != http.MethodOptions {
			return handle(w, r)
		}
		return s.echoing(handle)(w, r)
	})
}

// withEchoErrors repeats a problem's detail under the name that echoip's clients read.
func withEchoErrors(handle routing.Handler) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := handle(w, r)
		refusal, ok := errors.AsType[*problem.Problem](err)
		if !ok {
			return err
		}
		repeated := *refusal
		repeated.Message = refusal.Detail
		return &repeated
	}
}

func (s *site) echo(r *http.Request) (e EchoIP, err error) {
	e.IP = routing.Source(r)
	if text := r.URL.Query().Get("ip"); text != "" {
		e.IP, err = ipaddr.Parse(wire.WithoutLogins("Host", text))
		if err != nil {
			return e, invalidField("ip", err)
		}
	}
	e.Decimal = new(big.Int).SetBytes(e.IP.AsSlice())
	owner := s.Data.Lookup(e.IP)
	if l := owner.Location.Location; l != nil {
		e.Country = cmp.Or(l.Country, countryName(l.CountryCode))
		e.CountryISO = l.CountryCode
		e.CountryEU = slices.Contains(europeanUnion, l.CountryCode)
		e.Region, e.RegionCode = l.Subdivision, l.SubdivisionCode
		e.ZIP, e.City = l.PostalCode, l.City
		e.Latitude, e.Longitude = l.Latitude, l.Longitude
		e.TimeZone = l.TimeZone
	}
	if n := owner.Network.Network; n != nil {
		e.ASN, e.ASNOrg = fmt.Sprint("AS", n.ASN), n.Organization
	}
	return e, nil
}

// countryName is for data that gives only the code.
func countryName(code string) string {
	region, err := language.ParseRegion(code)
	if err != nil {
		return ""
	}
	return display.English.Regions().Name(region)
}

func (s *site) echoLine(path string) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		e, err := s.echo(r)
		if err == nil { // control characters are removed, since the answer usually goes to a terminal
			routing.Send(w, http.StatusOK, "text/plain; charset=utf-8", []byte(terminal.OneLine(echoFields[path](e))+"\n"))
		}
		return err
	}
}

func (s *site) echoJSON(w http.ResponseWriter, r *http.Request) error {
	e, err := s.echo(r)
	if err != nil {
		return err
	}
	if name := s.profile(r, e.IP).Classification.ReverseDNS; name.Status == evidence.ReverseFound {
		e.Hostname = name.Name
	}
	agent := wire.WithoutLogins("User-Agent", r.UserAgent())
	if agent != "" {
		parts := product.FindStringSubmatch(agent)
		e.UserAgent = &EchoProduct{parts[1], parts[2], parts[3], agent}
	}
	return routing.WriteJSON(w, http.StatusOK, e)
}

func (s *site) echoPort(w http.ResponseWriter, r *http.Request) error {
	port, err := userinput.ParsePort(r.PathValue("port"))
	if err != nil {
		return invalidField("port", err)
	}
	report, err := s.tryOwnPorts(r, []uint16{port})
	if err != nil {
		return err
	}
	return routing.WriteJSON(w, http.StatusOK, EchoPort{report.Address, port, report.Ports[0].State == "open"})
}
