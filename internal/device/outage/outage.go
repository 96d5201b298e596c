// Package outage really drops this machine's tunnel, watches whether anything gets out meanwhile, and brings the tunnel back.
//
// Wherever it can, it drops the tunnel as a crash would. An orderly stop runs the VPN's own scripts, which often remove its kill
// switch on purpose. A guard process makes every change, so the tunnel comes back whatever happens to this program.
package outage

import "dyetrace/internal/device/audit"

// Options vary a test.
type Options struct {
	// Guard is a command that calls guard.Serve.
	Guard []string
	// Confirm is shown what will be run, and reports whether that may be done. Nothing is changed before it has.
	Confirm func(Proposal) bool
}

// Proposal is what a test will do to the machine.
type Proposal struct {
	Tunnel string
	// Manner is a sentence or two on the kind of drop that this is.
	Manner string
	// Drop and Restore are commands, as a shell would take them.
	Drop, Restore []string
}

func newCheck(status audit.Status, summary string) audit.Check {
	return audit.Check{ID: audit.LiveDrop, Stage: audit.Live, Status: status, Summary: summary}
}

func notDropped(cause, fix string) audit.Check {
	c := newCheck(audit.Unknown, "The tunnel was not dropped.")
	c.Cause = cause
	c.Fix = fix
	return c
}
