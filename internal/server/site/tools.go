package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/share"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/blocklist"
	"dyetrace/internal/server/tools/dnslookup"
	"dyetrace/internal/server/tools/guard"
	"dyetrace/internal/server/tools/portcheck"
	"dyetrace/internal/server/tools/proxycheck"
	"dyetrace/internal/server/tools/userinput"
)

// Tools holds what the network tools need to contact other hosts for a visitor.
type Tools struct {
	Dialer     *guard.Dialer
	Blocklists *blocklist.Checker
	// Resolvers are those of the DNS look-up. With none it is off.
	Resolvers    []netip.AddrPort
	ProxyChecker bool
	JudgePages   proxycheck.JudgePages // nil on a site of one node
	Limits       ToolLimits
	Slots        *share.Budget // of MaxOutgoing
	Uploads      *share.Budget // of MaxUploads
}

// invalidField returns the problem for a mistake in one field of a form.
func invalidField(field string, err error) *problem.Problem {
	p := problem.New(http.StatusBadRequest, "%s.", capitalised(err))
	p.Field = field
	return p
}

// capitalised returns an error's text with a capital first letter, unless it starts with a name or an address.
func capitalised(err error) string {
	text := err.Error()
	if first, _, _ := strings.Cut(text, " "); !strings.ContainsAny(first, `.:"`) {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

// explainGuard turns an error from the guarded dialler into a problem. An unexpected error is replaced with a
// general one, because its text holds an address that must not be logged.
func explainGuard(field string, err error) *problem.Problem {
	if _, refused := errors.AsType[guard.Refusal](err); refused {
		return invalidField(field, err)
	}
	if !errors.Is(err, guard.ErrBusy) && !errors.Is(err, guard.ErrResolver) && !errors.Is(err, proxycheck.ErrOtherNode) {
		err = errors.New("the server could not open a connection of its own")
	}
	return unavailable(err)
}

func (s *site) checkBlocklists(w http.ResponseWriter, r *http.Request) error {
	host, err := userinput.ParseHost(r.PathValue("address"))
	if err != nil {
		return invalidField("address", err)
	}
	if len(s.Tools.Blocklists.Names()) == 0 {
		return turnedOff("blocklist check")
	}
	host = host.WithoutReverseName()
	addr := host.Addr
	if host.Name != "" {
		addresses, _, err := s.resolve(r, "address", host.Name)
		if err != nil {
			return err
		}
		addr = addresses[0]
		alike := slices.DeleteFunc(addresses, func(other netip.Addr) bool { return other.Is4() != addr.Is4() })
		if len(alike) > 1 { // One clean address would not speak for the rest.
			const format = "%s has %d IPv%d addresses, so check each: %s"
			return invalidField("address", fmt.Errorf(format, host.Name, len(alike), ipaddr.Version(addr), strings.Trim(fmt.Sprint(alike), "[]")))
		}
	}
	scope := s.Classifier.Scope(addr)
	if scope != ipaddr.Public {
		return invalidField("address", fmt.Errorf("%s is not a public address (%s), so no list is asked about it", addr, scope))
	}
	if err := chargeLimit(s.Tools.Limits.Blocklists, routing.Source(r), fromYou); err != nil {
		return err
	}
	report := s.Tools.Blocklists.Check(r.Context(), addr)
	report.Name = host.Name
	return routing.WriteJSON(w, http.StatusOK, report)
}

// resolve looks a name up for a visitor. Its public addresses come first.
func (s *site) resolve(r *http.Request, field, name string) (addresses []netip.Addr, failedTypes []string, err error) {
	if err := chargeLimit(s.Tools.Limits.Lookups, routing.Source(r), fromYou); err != nil {
		return nil, nil, err
	}
	addresses, failedTypes, err = s.Tools.Dialer.LookUp(r.Context(), name)
	if err != nil {
		return nil, nil, explainGuard(field, err)
	}
	isPublic := func(addr netip.Addr) bool { return s.Classifier.Scope(addr) == ipaddr.Public }
	public := slices.DeleteFunc(slices.Clone(addresses), func(addr netip.Addr) bool { return !isPublic(addr) })
	return append(public, slices.DeleteFunc(addresses, isPublic)...), failedTypes, nil
}

func (s *site) lookUpDNS(w http.ResponseWriter, r *http.Request) error {
	host, err := userinput.ParseHost(r.URL.Query().Get("name"))
	if err != nil {
		return invalidField("name", err)
	}
	types, err := dnslookup.ParseTypes(strings.Join(r.URL.Query()["type"], ","), host)
	scope := s.Classifier.Scope(host.Addr)
	switch {
	case err != nil:
		return invalidField("type", err)
	case host.Addr.IsValid() && scope != ipaddr.Public:
		return invalidField("name", fmt.Errorf("%s is not a public address (%s), so public DNS has no name for it", host.Addr, scope))
	case len(s.Tools.Resolvers) == 0:
		return turnedOff("DNS look-up")
	}
	if err := chargeLimit(s.Tools.Limits.Lookups, routing.Source(r), fromYou); err != nil {
		return err
	}
	return routing.WriteJSON(w, http.StatusOK, dnslookup.Ask(r.Context(), s.Tools.Resolvers, host, types))
}

// formText is a form field that accepts a JSON string, a number or a list of them. It holds them as a person would
// have typed them.
type formText string

func (l *formText) UnmarshalJSON(data []byte) error {
	var items []formText
	switch {
	case data[0] == '"' || data[0] == 'n':
		return json.Unmarshal(data, (*string)(l))
	case data[0] != '[' || json.Unmarshal(data, &items) != nil:
		*l = formText(data)
	}
	for _, item := range items {
		*l += item + ","
	}
	return nil
}

// readForm decodes a JSON body. Its errors repeat nothing of the body but a field's name, because the body may
// hold a password.
func readForm(w http.ResponseWriter, r *http.Request, form any, example string) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestForm))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(form)
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "json: unknown field"):
		return problem.New(http.StatusBadRequest, "The body has an %s. Send JSON like %s.", strings.TrimPrefix(err.Error(), "json: "), example)
	}
	return problem.New(http.StatusBadRequest, "The body is not JSON like %s, or is longer than 4 KiB.", example)
}

func (s *site) checkPorts(w http.ResponseWriter, r *http.Request) error {
	var form struct{ Ports formText }
	if err := readForm(w, r, &form, `{"ports": [22, 443]}`); err != nil {
		return err
	}
	ports, err := userinput.ParsePorts(string(form.Ports), portcheck.MaxPorts)
	if err != nil {
		return invalidField("ports", err)
	}
	report, err := s.tryOwnPorts(r, ports)
	if err != nil {
		return err
	}
	return routing.WriteJSON(w, http.StatusOK, report)
}

// tryOwnPorts tries ports of the address that a request came from.
func (s *site) tryOwnPorts(r *http.Request, ports []uint16) (report portcheck.PortReport, err error) {
	source := routing.Source(r)
	if err := s.Tools.Dialer.Check(source); err != nil {
		p := explainGuard("", err)
		p.Detail = "Only the address that you connect from can be checked. " + p.Detail
		return report, p
	}
	if err := chargeLimit(s.Tools.Limits.Ports, source, fromYou); err != nil {
		return report, err
	}
	report, err = portcheck.Check(r.Context(), s.Tools.Dialer, source, ports)
	if err != nil {
		return report, explainGuard("", err)
	}
	return report, nil
}

func (s *site) checkProxy(w http.ResponseWriter, r *http.Request) error {
	if !s.Tools.ProxyChecker {
		return turnedOff("proxy checker")
	}
	var form struct {
		Host, Type, Username, Password string
		Port                           formText
	}
	if err := readForm(w, r, &form, `{"host": "proxy.example.com", "port": 1080, "type": "socks5"}`); err != nil {
		return err
	}
	proxy, err := userinput.ProxyForm{
		Host:     form.Host,
		Port:     string(form.Port),
		Type:     form.Type,
		Username: form.Username,
		Password: form.Password,
	}.Parse()
	if wrong, ok := errors.AsType[*userinput.FieldError](err); ok {
		return invalidField(wrong.Field, wrong)
	}
	limits := s.Tools.Limits
	if proxy.Host.Name != "" {
		if err := chargeLimit(limits.Lookups, routing.Source(r), fromYou); err != nil {
			return err
		}
	}
	target, err := s.Tools.Dialer.Resolve(r.Context(), proxy.Host, proxy.Port)
	if err != nil {
		if slices.Contains(guard.RefusedPorts(), proxy.Port) {
			return explainGuard("port", err)
		}
		return explainGuard("host", err)
	}
	origin := s.judgePageOrigin(r)
	if origin == "" {
		return problem.New(http.StatusNotImplemented,
			"A proxy has to reach this server over plain HTTP from the internet, which takes public mode with --http on.")
	}
	// The visitor's own limit comes first, so that someone who is over it cannot use up the shared limits.
	if err := chargeLimit(limits.Proxies, routing.Source(r), fromYou); err != nil {
		return err
	}
	if err := chargeLimit(limits.ProxyNetworks, target.Address().Addr(), "aimed at that network"); err != nil {
		return err
	}
	if err := chargeLimit(limits.AllProxies, netip.IPv4Unspecified(), "started on this server"); err != nil {
		return err
	}
	report, err := s.proxies.Check(r.Context(), proxy, target, origin)
	if err != nil {
		return explainGuard("", err)
	}
	return routing.WriteJSON(w, http.StatusOK, report)
}

// judgePageOrigin returns the origin at which a proxy can reach the judge page, or "" if there is none.
func (s *site) judgePageOrigin(r *http.Request) string {
	named, _ := netip.ParseAddr(routing.ClaimedHost(r))
	own, _ := s.Tools.Dialer.Own()
	switch {
	case s.HTTPPort == 0:
		return ""
	case s.IsPublic():
		return s.PlainOrigin(s.MainHost())
	case s.Classifier.Scope(named) == ipaddr.Public && slices.Contains(own, named):
		return s.PlainOrigin(named.String())
	}
	return ""
}

// serveJudgePage answers the request that a proxy check sent through the proxy. See proxycheck.JudgePath.
func (s *site) serveJudgePage(w http.ResponseWriter, r *http.Request) error {
	answer, known := s.proxies.Receive(r.PathValue("token"), s.observed(r))
	if !known {
		return problem.New(http.StatusNotFound, proxycheck.NoCheck)
	}
	routing.Send(w, http.StatusOK, "text/plain; charset=utf-8", []byte(answer))
	return nil
}
