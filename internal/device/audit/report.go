package audit

import (
	"fmt"
	"slices"
)

// Schema is the version of the report's JSON. It changes only if a field changes its meaning or goes.
const Schema = 1

// Status is the outcome of a check, and the verdict on them all.
type Status string

// A check has one of these. A verdict has one of the first three.
const (
	Pass          Status = "pass"
	Fail          Status = "fail"
	Unknown       Status = "unknown"
	NotApplicable Status = "not_applicable"
)

// Stage says how a check was made.
type Stage string

// These are the stages.
const (
	// Now is a check of the machine as it is.
	Now Stage = "now"
	// Rehearsed is a failure that was acted out on a copy of the machine.
	Rehearsed Stage = "rehearsed"
	// Live is a failure that was really caused.
	Live Stage = "live"
)

// ID names a check for scripts.
type ID string

// These are the checks, in the order of the report.
const (
	IPv4        ID = "ipv4"
	IPv6        ID = "ipv6"
	DNS         ID = "dns"
	BoundSocket ID = "bound-socket"
	Exempt      ID = "exempt"

	TunnelDown    ID = "tunnel-down"
	NetworkChange ID = "network-change"
	DHCPRoute     ID = "dhcp-route"
	LocalNet      ID = "local-net"
	ServerAddress ID = "server-address"
	Forwarded     ID = "forwarded"

	// LiveDrop is made only on request, by the package outage.
	LiveDrop ID = "live"
)

// Check is the answer to one question about the machine. Its texts are whole sentences.
type Check struct {
	ID      ID     `json:"id"`
	Stage   Stage  `json:"stage"`
	Status  Status `json:"status"`
	Summary string `json:"summary"`
	// Cause and Fix are empty unless the check failed or is unknown.
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
	// Commands apply the fix until the next restart, when root runs them in a shell. Some fixes have none.
	Commands []string `json:"commands,omitempty"`
	// Notes are worth knowing, and change no status.
	Notes []string `json:"notes,omitempty"`
}

// Tunnel is a VPN on the machine.
type Tunnel struct {
	Interface string `json:"interface"`
	Kind      string `json:"kind"`
	// Servers are addresses, with a port where that is known.
	Servers []string `json:"servers"`
	// InUse is set for the tunnel that carries the machine's traffic to the internet.
	InUse bool `json:"in_use"`
}

// Report is the result of an audit.
type Report struct {
	Schema   int    `json:"schema"`
	Verdict  Status `json:"verdict"`
	Headline string `json:"headline"`
	// Machine says in a sentence or two what Tunnels and Uplinks hold.
	Machine string   `json:"machine"`
	Tunnels []Tunnel `json:"tunnels"`
	Uplinks []string `json:"uplinks"`
	Checks  []Check  `json:"checks"`

	evidence *evidence
}

// HasVPN reports whether a tunnel carries traffic to the internet.
func (r Report) HasVPN() bool {
	return slices.ContainsFunc(r.Tunnels, func(t Tunnel) bool { return t.InUse })
}

// Check returns the check of an ID, or the zero value.
func (r Report) Check(id ID) Check {
	for _, check := range r.Checks {
		if check.ID == id {
			return check
		}
	}
	return Check{}
}

// Add appends checks, and gives the verdict anew.
func (r *Report) Add(checks ...Check) {
	r.Checks = append(r.Checks, checks...)
	count := func(status Status, stages ...Stage) (n int) {
		for _, check := range r.Checks {
			if check.Status == status && slices.Contains(stages, check.Stage) {
				n++
			}
		}
		return n
	}
	isExposed := r.Check(IPv4).Status == Fail || r.Check(IPv6).Status == Fail
	r.Verdict = Fail
	switch {
	case isExposed && !r.HasVPN():
		r.Headline = "You are not hidden. No VPN carries this machine's traffic to the internet."
	case isExposed || r.Check(DNS).Status == Fail:
		r.Headline = "Your VPN leaks right now."
	case count(Fail, Now) > 0 && r.Check(Exempt).Status == Fail:
		r.Headline = "Ordinary traffic goes through your VPN, but some programs are let around it."
	case count(Fail, Now) > 0:
		r.Headline = "Ordinary traffic goes through your VPN, but a program can get around it."
	case r.Check(LocalNet).Status == Fail && r.evidence.rehearsal.publicRangeThatLeaks() != "":
		r.Headline = "Ordinary traffic goes through your VPN, but not that to the public range which your LAN claims."
	case count(Fail, Rehearsed, Live) > 0:
		r.Headline = "No leak was found right now, but your VPN would leak if something went wrong."
	case count(Unknown, Now, Rehearsed, Live) > 0:
		r.Verdict = Unknown
		r.Headline = fmt.Sprintf("No leak was found, but %d of the checks could not be made.", count(Unknown, Now, Rehearsed, Live))
	default:
		r.Verdict = Pass
		r.Headline = "Your VPN does not leak, and it held in every failure that was rehearsed."
	}
}
