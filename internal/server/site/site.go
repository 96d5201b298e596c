// Package site serves the pages and the API. Every route is in the table in routes.go.
// A visitor's address comes only from the listeners, through package observe. No forwarding header is believed here.
package site

import (
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/server/labrelay"
	"dyetrace/internal/server/limits/admission"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/proxycheck"
	"dyetrace/internal/server/tracker"
)

// Config is what the routes work with.
type Config struct {
	Layout
	SelfSigned   bool // whether the server made its own certificate
	Classifier   ipaddr.Classifier
	Data         *ipdata.Data
	Downloads    bool // whether Data is being kept up to date
	Visits       Visits
	Store        Store
	Lab          labrelay.Service
	Tracker      *tracker.Server // nil to offer no torrent test
	PinnedHashes func() ([]string, error)
	VisitLimit   *ratelimit.Limiter // on new visits; nil for none
	Door         *admission.Door    // nil to admit every visit
	Visitors     *proof.Addresses   // told of each address that takes a test; may be nil
	Losses       *losses.Log
	Outside      publicstun.Services
	OutsideLimit *ratelimit.Limiter
	Auditor      Auditor      // nil to offer no audit
	ReverseDNS   *rdns.Client // nil for no look-ups
	ReverseLimit *ratelimit.Limiter
	RepeatLimit  *ratelimit.Limiter
	Tools        Tools
	Contact      Contact
	Log          *slog.Logger
}

type site struct {
	Config
	assets assets
	mux    *http.ServeMux
	// openAPI builds the file when it is first asked for.
	openAPI func() routing.Object

	arrivals     arrivals
	proxies      proxycheck.Checker
	reverseAsked *ratelimit.Recent[reverseQuestion]
	audits       singleflight.Group
}

// New returns the handler for every route.
func New(config Config) (http.Handler, error) {
	assets, err := loadAssets()
	if err != nil {
		return nil, err
	}
	s := &site{Config: config, assets: assets, reverseAsked: ratelimit.NewRecent[reverseQuestion](30 * time.Second)}
	s.arrivals.losses = config.Losses
	s.proxies.Dialer, s.proxies.Others = s.Tools.Dialer, s.Tools.JudgePages
	routes := s.routes()
	s.openAPI = sync.OnceValue(func() routing.Object { return routing.OpenAPI(routes) })
	s.mux = routing.NewMux(routes, s.Log)
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if s.notFound(w, r) != nil {
			errNoRoute.Write(w)
		}
	})
	return s, nil
}

var errNoRoute = problem.New(http.StatusNotFound, "There is nothing at this path.")

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	maps.Copy(header, standardHeaders)
	if origin := r.Header.Get("Origin"); origin != "" && s.isOwnOrigin(origin) {
		header.Set("Access-Control-Allow-Origin", origin)
	}
	if s.mayDemandHTTPS(r) {
		header.Set("Strict-Transport-Security", httpsForAYear)
	}
	if s.QUICPort != 0 && s.Domain.Is(zone.HTTP3, routing.ClaimedHost(r)) {
		header.Set("Alt-Svc", s.altSvc())
	}
	s.mux.ServeHTTP(w, r)
}

func (s *site) describeAPI(w http.ResponseWriter, _ *http.Request) error {
	return routing.WriteJSON(w, http.StatusOK, s.openAPI())
}

// health always answers "ok". It has nothing to check, because every socket is open before any of them is served.
func health(w http.ResponseWriter, _ *http.Request) error {
	routing.Send(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n"))
	return nil
}
