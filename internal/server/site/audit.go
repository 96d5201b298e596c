package site

import (
	"context"
	"net/http"
	"slices"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/device/audit"
	"dyetrace/internal/server/routing"
)

// Audit is what `dyetrace audit --json` prints.
type Audit audit.Report

// Auditor audits the machine that the server runs on.
type Auditor func(context.Context) (audit.Report, error)

// offersAudit holds only for a visitor on the server's own machine. The result names its addresses, its VPN and its firewall rules.
func (s *site) offersAudit(r *http.Request) bool {
	isForwarded := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "Via"}, func(name string) bool {
		return r.Header.Get(name) != ""
	})
	return s.Auditor != nil && s.isOwnMachine(r) && !isForwarded
}

func (s *site) auditMachine(w http.ResponseWriter, r *http.Request) error {
	if !s.offersAudit(r) {
		return errNoRoute
	}
	// No other site could read the answer, and this keeps one from starting an audit too. The check would let any GET pass.
	asPost := *r
	asPost.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&asPost) != nil {
		return problem.New(http.StatusForbidden, "Another site's page cannot ask for this machine's audit.")
	}
	// Requests that come during an audit share its result.
	report, err, _ := s.audits.Do("", func() (any, error) {
		report, err := s.Auditor(context.WithoutCancel(r.Context()))
		return Audit(report), err
	})
	if err != nil {
		return problem.New(http.StatusServiceUnavailable, "This machine could not be audited: %v.", err)
	}
	return routing.WriteJSON(w, http.StatusOK, report)
}
