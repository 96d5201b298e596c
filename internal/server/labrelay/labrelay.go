// Package labrelay is the server's side of a lab run. It logs each probe that arrives, and it passes
// orders and reports between a lab and the watch page on the device that the lab tests.
package labrelay

import (
	"crypto/subtle"
	"net/http"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/server/routing"
)

// lifetime is how long a log is kept, and how long a page session outlasts its lab's last call.
const lifetime = 10 * time.Minute

// Service answers labs. The zero value refuses them all.
type Service struct {
	// Key is the secret that a lab has to send. Logs and Pages are set if it is.
	Key   string
	Logs  *Logs
	Pages *Pages
	// Endpoint describes the server as it is now, without its Time.
	Endpoint func() evidence.LabEndpoint
	// WatchURL is the watch page's, and empty in local mode.
	WatchURL string
}

// New returns a service for the labs that know the key, or for none if that is empty.
func New(key string, endpoint func() evidence.LabEndpoint, watchURL string) Service {
	if key == "" {
		return Service{}
	}
	return Service{Key: key, Logs: NewLogs(MaxArrivals), Pages: NewPages(), Endpoint: endpoint, WatchURL: watchURL}
}

// Routes returns the lab's part of the site's route table.
func (s Service) Routes() []routing.Route {
	relayRefusals := map[int]string{
		http.StatusBadRequest: "The call is malformed",
		http.StatusNotFound:   "The session is over",
		http.StatusConflict:   "The caller cannot go on",
	}
	return []routing.Route{
		s.keyed(routing.Route{
			Pattern: "GET " + evidence.LabEndpointPath, Handle: s.describeEndpoint,
			Summary: "Describe the server to a lab",
			Answer:  evidence.LabEndpoint{},
		}),
		s.keyed(routing.Route{
			Pattern: "POST " + evidence.LabLogsPath, Handle: s.openLog,
			Summary: "Open a lab log",
			Answer:  evidence.LabTicket{}, Status: http.StatusCreated,
		}),
		s.keyed(routing.Route{
			Pattern: "GET " + evidence.LabLogsPath + "/{id}", Handle: sendLog(s.Logs.Read),
			Summary: "Read a lab log",
			Answer:  evidence.LabLog{},
		}),
		s.keyed(routing.Route{
			Pattern: "DELETE " + evidence.LabLogsPath + "/{id}", Handle: sendLog(s.Logs.Take),
			Summary: "Read a lab log and close it",
			Answer:  evidence.LabLog{},
		}),
		{
			Pattern: "GET " + evidence.LabDyePath + "/{label}", Handle: s.addDye,
			Summary: "Log a lab's probe",
			Status:  http.StatusNoContent,
		},
		s.keyed(routing.Route{
			Pattern: "POST " + evidence.LabPagesPath, Handle: s.openPage,
			Summary: "Open a session with a watch page",
			Answer:  evidence.PageTicket{}, Status: http.StatusCreated,
		}),
		s.keyed(routing.Route{
			Pattern: "POST " + evidence.LabPagesPath + "/{id}", Handle: s.hearRunner,
			Summary: "Give the page orders, and take its reports",
			Answer:  evidence.RunnerAnswer{}, Body: evidence.RunnerCall{}, Refusals: relayRefusals,
		}),
		s.keyed(routing.Route{
			Pattern: "DELETE " + evidence.LabPagesPath + "/{id}", Handle: s.closePage,
			Summary: "End the session",
			Status:  http.StatusNoContent, Refusals: map[int]string{http.StatusNotFound: "It was over already"},
		}),
		{
			Pattern: "POST " + evidence.LabRelayPath + "/{code}", Handle: s.hearPage,
			Summary: "As the page: deliver reports, and take orders",
			Answer:  evidence.PageAnswer{}, Body: evidence.PageCall{}, Refusals: relayRefusals,
		},
	}
}

// HasKey reports whether a request comes from a lab.
func (s Service) HasKey(r *http.Request) bool {
	return s.Key != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(evidence.LabKeyHeader)), []byte(s.Key)) == 1
}

// keyed makes a route ask for the key.
func (s Service) keyed(route routing.Route) routing.Route {
	handle := route.Handle
	route.Parameters = append(route.Parameters, routing.Parameter{Name: evidence.LabKeyHeader, In: "header", Required: true})
	route.Handle = func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case s.Key == "":
			return problem.New(http.StatusForbidden, "This server takes no lab runs. Its operator can start it with --lab-key.")
		case !routing.IsPrivate(r):
			return problem.New(http.StatusForbidden, "The lab key is a secret, so this route needs HTTPS.")
		case !s.HasKey(r):
			return problem.New(http.StatusForbidden, "This route needs the server's lab key in the %s header.", evidence.LabKeyHeader)
		}
		return handle(w, r)
	}
	return route
}
