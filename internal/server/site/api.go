package site

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/visit"
)

// VisitLimit leaves room for the crowd behind a VPN exit: hundreds who arrive at once, or 200 watches that each start
// a visit every two seconds. What they may hold of the server is capped elsewhere.
var VisitLimit = ratelimit.Policy{PerSecond: 100, Burst: 600, Bits4: 32, Bits6: 64}

// Visits is the store, in memory or shared. Its errors are those of package visit.
type Visits interface {
	Start(source netip.Addr, overQUIC bool) (visit.Ticket, error)
	Note(id string, connection evidence.Connection, overQUIC bool) error
	Read(id string) (evidence.Visit, error)
	ReadWithSightings(id string) (evidence.Visit, error)
}

// Store describes a shared store on the privacy page. The zero value is the server's memory.
type Store struct {
	Product   string
	Encrypted bool
}

func explainStore(err error) error {
	if errors.Is(err, visit.ErrNoVisit) {
		return problem.New(http.StatusNotFound, "There is no such visit. A visit is kept for ten minutes.")
	}
	if errors.Is(err, visit.ErrFull) {
		return problem.Busy()
	}
	return unavailable(fmt.Errorf("this test is unavailable: %w", err))
}

// observed describes a request and its connection. It also notes that this IP version reaches the server.
func (s *site) observed(r *http.Request) evidence.Connection {
	connection := observe.From(r).Connection()
	endpoint := s.Data.Lookup(connection.IP.Address)
	if s.provesReach(r, endpoint.IP) {
		s.arrivals.note(endpoint.IP, time.Now())
	}
	connection.IP.IP, connection.Owner = endpoint.IP, endpoint.Owner
	return connection
}

func (s *site) connection(w http.ResponseWriter, r *http.Request) error {
	connection := s.observed(r)
	return routing.WriteJSON(w, http.StatusOK, api.NamedConnection{Connection: connection, Client: rules.NameClient(connection)})
}

func (s *site) createVisit(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	source := routing.Source(r)
	if !s.Lab.HasKey(r) {
		if err := chargeLimit(s.VisitLimit, source, fromYou); err != nil {
			return err
		}
		if !s.Door.Admit(source) {
			return problem.Busy()
		}
	}
	s.Visitors.Add(source)
	ticket, err := s.Visits.Start(source, overQUIC(r))
	if err != nil {
		return explainStore(err)
	}
	plan, err := s.plan(ticket, hostOf(r))
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/api/v1/visits/"+ticket.ID)
	return routing.WriteJSON(w, http.StatusCreated, plan)
}

func (s *site) readVisit(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	seen, err := s.Visits.Read(r.PathValue("id"))
	if err != nil {
		return explainStore(err)
	}
	seen.Describe(s.Data.Lookup)
	announced, declared := evidence.TorrentAddresses(seen.TorrentSources)
	roles := rules.RolesOf(slices.Concat(seen.HTTP, announced, declared), seen.Resolvers, s.Data.Intel)
	return s.writeForPage(w, r, api.Report{
		Visit:           seen,
		Findings:        s.judge(seen, roles),
		TorrentFindings: s.judgeTorrent(seen, roles),
		Roles:           roles,
		Suspects:        rules.Suspects(seen.HTTP, roles),
		Reachable:       s.arrivals.reachable(seen, time.Now()),
	})
}

func (s *site) judge(seen evidence.Visit, roles rules.Roles) []rules.Finding {
	if s.LacksZone() {
		return rules.JudgeWithoutDNS(seen, roles)
	}
	return rules.Judge(seen, roles)
}

// addConnection notes the request's connection under a visit, and describes it.
func (s *site) addConnection(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	isSession := r.Method == http.MethodConnect
	if isSession && r.Proto != "webtransport" {
		return problem.New(http.StatusBadRequest, "CONNECT here opens a WebTransport session, and nothing else.")
	}
	connection := s.observed(r)
	if err := s.Visits.Note(r.PathValue("id"), connection, overQUIC(r)); err != nil {
		return explainStore(err)
	}
	s.Visitors.Add(routing.Source(r))
	if isSession {
		holdSession(w, r)
		return nil
	}
	if !overQUIC(r) && s.isProbeHost(hostOf(r)) {
		// Closing makes the next test open a new connection, which shows the path as it is then.
		w.Header().Set("Connection", "close")
	}
	if r.URL.Query().Get("brief") == "true" {
		s.offerHTTP3Briefly(w, r)
		return routing.WriteJSON(w, http.StatusOK, map[string]any{"ip": connection.IP, "http_version": connection.HTTP.Version})
	}
	return s.writeForPage(w, r, connection)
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

// requirePrivacy refuses a request that others on the network could read, because a visit's id is a secret.
func requirePrivacy(r *http.Request) error {
	if routing.IsPrivate(r) {
		return nil
	}
	return problem.New(http.StatusForbidden, "A visit's id is a secret, so this route needs HTTPS.")
}
