package labrelay

import (
	"net/http"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/routing"
)

var errNoLabLog = problem.New(http.StatusNotFound, "There is no such lab log. A log is kept for ten minutes.")

func (s Service) describeEndpoint(w http.ResponseWriter, _ *http.Request) error {
	endpoint := s.Endpoint()
	endpoint.Time = time.Now().UTC()
	return routing.WriteJSON(w, http.StatusOK, endpoint)
}

func (s Service) openLog(w http.ResponseWriter, _ *http.Request) error {
	ticket, opened := s.Logs.Open()
	if !opened {
		return problem.New(http.StatusTooManyRequests, "%d lab logs are open. Delete one, or wait for it to expire.", MaxLogs)
	}
	w.Header().Set("Location", evidence.LabLogsPath+"/"+ticket.ID)
	return routing.WriteJSON(w, http.StatusCreated, ticket)
}

func sendLog(find func(id string) (evidence.LabLog, bool)) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		log, found := find(r.PathValue("id"))
		if !found {
			return errNoLabLog
		}
		return routing.WriteJSON(w, http.StatusOK, log)
	}
}

// addDye needs neither key nor HTTPS, as a token is no secret.
func (s Service) addDye(w http.ResponseWriter, r *http.Request) error {
	// Closing makes the next probe open a new connection, which shows the path as it is then.
	w.Header().Set("Connection", "close")
	token, probe, ok := zone.SplitProbe(r.PathValue("label"))
	if ok {
		ok, _ = s.Logs.Add(token, evidence.Arrival{Probe: probe, Service: evidence.ServiceHTTP, Source: routing.Source(r)})
	}
	if !ok {
		return errNoLabLog
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
