package labrelay

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/routing"
)

// Bounds on what passes through the relay, in bytes.
const (
	longestCall        = 512 << 10
	longestInstruction = 2000
	longestText        = 512
	longestLabel       = 63
)

// highestFirst is the highest number at which probes may start. It leaves a day's worth of numbers within a
// label's eight digits.
const highestFirst = 99_000_000

var (
	errNoPage  = problem.New(http.StatusNotFound, "There is no such page session. One ends with its lab run.")
	labelStart = regexp.MustCompile(`^[a-z0-9]{1,50}-\d\d$`)
)

func (s Service) openPage(w http.ResponseWriter, _ *http.Request) error {
	if s.WatchURL == "" {
		return problem.New(http.StatusConflict, "The watch page needs a server in public mode, with --domain.")
	}
	id, code, opened := s.Pages.Open()
	if !opened {
		return problem.New(http.StatusTooManyRequests, "%d page sessions are open. Delete one, or wait for it to expire.", MaxPages)
	}
	w.Header().Set("Location", evidence.LabPagesPath+"/"+id)
	return routing.WriteJSON(w, http.StatusCreated, evidence.PageTicket{ID: id, URL: s.WatchURL + "#lab=" + code})
}

func (s Service) closePage(w http.ResponseWriter, r *http.Request) error {
	if !s.Pages.Close(r.PathValue("id")) {
		return errNoPage
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s Service) hearRunner(w http.ResponseWriter, r *http.Request) error {
	var call evidence.RunnerCall
	if err := readCall(w, r, &call); err != nil {
		return err
	}
	if err := checkOrders(call.Orders); err != nil {
		return err
	}
	answer, err := s.Pages.FromRunner(r.PathValue("id"), call)
	return relay(w, answer, err)
}

func (s Service) hearPage(w http.ResponseWriter, r *http.Request) error {
	if !routing.IsPrivate(r) {
		return problem.New(http.StatusForbidden, "The page's code is a secret, so this route needs HTTPS.")
	}
	if s.Pages == nil {
		return errNoPage
	}
	isFromAnotherOrigin := slices.Contains([]string{"cross-site", "same-site"}, r.Header.Get("Sec-Fetch-Site"))
	if isFromAnotherOrigin || zone.Domain(s.Endpoint().Domain).Is(zone.Web, routing.ClaimedHost(r)) {
		w.Header().Set("Connection", "close") // or the probes to this host would reuse the connection
	}
	var call evidence.PageCall
	if err := readCall(w, r, &call); err != nil {
		return err
	}
	if err := checkPageCall(call); err != nil {
		return err
	}
	answer, err := s.Pages.FromPage(r.PathValue("code"), call)
	return relay(w, answer, err)
}

// readCall lets unknown fields pass, since a lab may be newer than its server.
func readCall(w http.ResponseWriter, r *http.Request, call any) error {
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, longestCall)).Decode(call) != nil {
		return problem.New(http.StatusBadRequest, "The body is not the JSON that /openapi.json describes, or is longer than %d KiB.",
			longestCall>>10)
	}
	return nil
}

// checkOrders validates the orders. A label becomes part of a URL, so it must not be able to lead anywhere else.
func checkOrders(orders evidence.PageOrders) error {
	labels := orders.Labels
	isMalformed := func(label string) bool { return !labelStart.MatchString(label) }
	switch {
	case labels != nil && slices.ContainsFunc([]string{labels.HTTPS4, labels.HTTPS6, labels.DNS, labels.TURN}, isMalformed):
		return problem.New(http.StatusBadRequest, "Each of the labels must be a token, a hyphen and two digits.")
	case orders.First < 0 || orders.First > highestFirst:
		return problem.New(http.StatusBadRequest, "The first number must be from 0 to %d.", highestFirst)
	case len(orders.Say) > longestInstruction:
		return problem.New(http.StatusBadRequest, "The instruction is longer than %d bytes.", longestInstruction)
	}
	return nil
}

func checkPageCall(call evidence.PageCall) error {
	if v := call.Visitor; v.Instance == "" || max(len(v.Instance), len(v.Name), len(v.Version)) > longestLabel || len(v.Agent) > longestText {
		return problem.New(http.StatusBadRequest,
			"The visitor needs an instance. Its agent may have %d bytes, and its other fields %d.", longestText, longestLabel)
	}
	types := []string{evidence.ReportProbe, evidence.ReportGathering, evidence.ReportCandidate, evidence.ReportComplete}
	for i, report := range call.Reports {
		if !slices.Contains(types, report.Type) || len(report.Label) > longestLabel || len(report.Text) > longestText {
			return problem.New(http.StatusBadRequest, "Report %d has an unknown type, a label of over %d bytes or a text of over %d.", i+1,
				longestLabel, longestText)
		}
	}
	return nil
}

func relay(w http.ResponseWriter, answer any, err error) error {
	switch {
	case errors.Is(err, ErrNoPage):
		return errNoPage
	case err != nil:
		return problem.New(http.StatusConflict, "The session cannot go on: %s.", err)
	}
	return routing.WriteJSON(w, http.StatusOK, answer)
}
