package site

import (
	"io"
	"net/http"
	"net/netip"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/observe"
	"dyetrace/internal/problem"
	"dyetrace/internal/ratelimit"
	"dyetrace/internal/verdict"
	"dyetrace/internal/zone"
)

// VisitLimit lets an office behind one address test together, and keeps one client
// from pushing other people's visits out of the store.
var VisitLimit = ratelimit.Policy{PerSecond: 1, Burst: 60, Bits4: 32, Bits6: 64}

// Report is a visit with the findings of every rule.
type Report struct {
	evidence.Visit
	Findings []verdict.Finding `json:"findings"`
}

var errNoVisit = problem.New(http.StatusNotFound, "There is no such visit. A visit is kept for ten minutes.")

// observed describes the request and its connection.
func (s *site) observed(r *http.Request) evidence.Connection {
	connection := observe.From(r).Connection()
	endpoint := s.Data.Lookup(connection.IP.Address)
	connection.IP.IP, connection.Owner = endpoint.IP, endpoint.Owner
	return connection
}

func (s *site) connection(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, s.observed(r))
}

func (s *site) createVisit(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	source := sourceOf(r)
	if !s.hasLabKey(r) {
		if err := spend(s.VisitLimit, source, fromYou); err != nil {
			return err
		}
	}
	ticket := s.Visits.Create()
	if !overQUIC(r) {
		s.Visits.AddHTTP(ticket.ID, source)
	}
	plan, err := s.plan(ticket, hostOf(r))
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/api/v1/visits/"+ticket.ID)
	return writeJSON(w, http.StatusCreated, plan)
}

func (s *site) readVisit(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	visit, found := s.Visits.Get(r.PathValue("id"))
	if !found {
		return errNoVisit
	}
	visit.Describe(s.Data.Lookup)
	return writeJSON(w, http.StatusOK, Report{visit, verdict.Judge(visit)})
}

// addConnection notes the request's connection under a visit, and describes it.
func (s *site) addConnection(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	session := r.Method == http.MethodConnect
	if session && r.Proto != "webtransport" {
		return problem.New(http.StatusBadRequest, "CONNECT here opens a WebTransport session, and nothing else.")
	}
	id, connection := r.PathValue("id"), s.observed(r)
	if overQUIC(r) && !s.Visits.AddQUIC(id, connection) || !overQUIC(r) && !s.Visits.AddHTTP(id, connection.IP.Address) {
		return errNoVisit
	}
	if session {
		holdSession(w, r)
		return nil
	}
	if !overQUIC(r) && s.Domain.Is(zone.Web, hostOf(r)) {
		// So that the next test opens a new connection, over the path that it has then.
		w.Header().Set("Connection", "close")
	}
	return writeJSON(w, http.StatusOK, connection)
}

// holdSession accepts a WebTransport session, which carries nothing, and waits for
// the client to end it or for the stream's read deadline.
func holdSession(w http.ResponseWriter, r *http.Request) {
	const roomForClose = 2 << 10
	w.Header().Set("Sec-Webtransport-Http3-Draft", "draft02")
	w.WriteHeader(http.StatusOK)
	if http.NewResponseController(w).Flush() == nil {
		_, _ = io.CopyN(io.Discard, r.Body, roomForClose)
	}
}

func overQUIC(r *http.Request) bool { return r.ProtoMajor == 3 }

func sourceOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	return ipaddr.Normal(peer.Addr())
}

// requirePrivacy keeps a visit's id, which is a secret, off networks in clear. A
// request for localhost that does not come from loopback has passed a port forward.
func requirePrivacy(r *http.Request) error {
	if observe.From(r).Encrypted || sourceOf(r).IsLoopback() || namesLoopback(r) {
		return nil
	}
	return problem.New(http.StatusForbidden, "A visit's id is a secret, so this route needs HTTPS.")
}
