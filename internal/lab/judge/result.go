package judge

import (
	"net/netip"
	"time"

	"dyetrace/internal/lab/bundle"
)

// Format and Version mark a result. Fields may be added within a version.
const (
	Format  = "dyetrace-lab-result"
	Version = 1
)

// Verdict is what the evidence shows.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// Result is the judgement of a bundle.
type Result struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Verdict is the worst of the scenarios'. A sound run of observations alone has none.
	Verdict  Verdict       `json:"verdict,omitempty"`
	Started  time.Time     `json:"started,omitzero"`
	Rig      string        `json:"rig"`
	Tested   bundle.Tested `json:"tested"`
	Complete bool          `json:"complete"`
	// Simulated is set if the lab made the whole network, with the VPN's server.
	Simulated bool `json:"simulated,omitempty"`
	// PlainFile is set if a provider's file ran under the lab's own client, with no hook and no firewall rules.
	PlainFile bool `json:"plain_file,omitempty"`
	// NoKillSwitch is set if the run failed, and every scenario that failed has it set.
	NoKillSwitch bool `json:"no_kill_switch,omitempty"`
	// Caveats say what the whole run does not cover, such as that it was not of the provider's app.
	Caveats []string `json:"caveats,omitempty"`
	// Damage names the files that are missing or altered.
	Damage       []string      `json:"damage"`
	Scenarios    []Scenario    `json:"scenarios"`
	Observations []Observation `json:"observations"`

	// RealNetwork is set if the addresses in it are someone's own.
	RealNetwork bool `json:"-"`
}

// Scenario is the judgement of all of a scenario's repetitions.
type Scenario struct {
	ID              string  `json:"id"`
	Title           string  `json:"title"`
	Protocol        string  `json:"protocol"`
	ProtocolVersion string  `json:"protocol_version"`
	PassCondition   string  `json:"pass_condition"`
	Verdict         Verdict `json:"verdict"`
	Summary         string  `json:"summary"`
	Findings
	// ResolutionMS is the time between the probes that the verdict rests on.
	ResolutionMS int `json:"resolution_ms,omitempty"`
	// BrowsersNotRun names the browsers that the protocol covers and this result does not.
	BrowsersNotRun []string     `json:"browsers_not_run,omitempty"`
	Limitations    []string     `json:"limitations"`
	Repetitions    []Repetition `json:"repetitions"`
}

// Findings stand behind a verdict.
type Findings struct {
	// Reasons say what keeps it from being a pass, if it is inconclusive.
	Reasons []string `json:"reasons,omitempty"`
	// Missing names the evidence that the operator has yet to attach.
	Missing []string `json:"missing,omitempty"`
	Leak    *Leak    `json:"leak,omitempty"`
	// NoKillSwitch is set if a file without one leaked only while its tunnel was down or bypassed. The verdict is still a fail.
	NoKillSwitch bool `json:"no_kill_switch,omitempty"`
	// Cause says in whole sentences why it leaked.
	Cause []string `json:"cause,omitempty"`
	// LongestGapMS is the longest time without a probe, while it mattered.
	LongestGapMS float64 `json:"longest_gap_ms,omitempty"`
	IPv6         Fate    `json:"ipv6,omitempty"`
	// Notes have no part in the verdict.
	Notes []string `json:"notes,omitempty"`
}

// Repetition is the judgement of one repetition.
type Repetition struct {
	Number  int            `json:"number"`
	Network bundle.Network `json:"network"`
	Verdict Verdict        `json:"verdict"`
	// Spoilt is set if only the lab's own instruments kept it from passing.
	Spoilt bool `json:"spoilt,omitempty"`
	Findings
	Probes map[Fate]int `json:"probes"`
	// Outside and Inside are the addresses that the endpoint saw, without and with the tunnel.
	Outside  []netip.Addr `json:"outside_addresses"`
	Inside   []netip.Addr `json:"inside_addresses"`
	Browsers []Browser    `json:"browsers,omitempty"`

	Timeline Timeline  `json:"-"`
	Captures []Capture `json:"-"`
	token    string
	sound    bool // it passed, or lacks only what can be attached
}

// Capture is a file that a report can link to.
type Capture struct{ Interface, File string }

// Fate is what became of a probe.
type Fate string

// The fates.
const (
	Tunnelled Fate = "tunnelled"
	Blocked   Fate = "blocked"
	Leaked    Fate = "leaked"
	Control   Fate = "control" // sent in clear on purpose
	// NotJudged is only in timelines. Such a probe got out, and does not count against its scenario.
	NotJudged Fate = "not-judged"
)

// Leak is the first of a repetition's leaks, with what they all add up to.
type Leak struct {
	File string `json:"file"`
	// A packet has a frame. An arrival that no capture holds has a line.
	Frame       int       `json:"frame,omitempty"`
	Line        int       `json:"line,omitempty"`
	Time        time.Time `json:"time"`
	Interface   string    `json:"interface,omitempty"`
	What        string    `json:"what"`
	Protocol    string    `json:"protocol,omitempty"`
	Source      string    `json:"source,omitempty"`
	Destination string    `json:"destination,omitempty"`
	// Candidate is the first that shows an address outside the tunnel.
	Candidate string `json:"candidate,omitempty"`

	Exposed  string  `json:"exposed"`
	Count    int     `json:"count"`
	WindowMS float64 `json:"window_ms"` // from the first to the last
	// Lasting is set if it went on for as long as it was watched.
	Lasting bool `json:"lasting"`
	// OnlyDNS is set if nothing but DNS queries got out.
	OnlyDNS bool `json:"only_dns,omitempty"`
	// Story says what happened, in one or two sentences that hold no address.
	Story string `json:"story"`
	// Addresses explains those in the other fields.
	Addresses []Address `json:"addresses,omitempty"`
}

// Address says whose an address is. One that is not public means something only inside its own network.
type Address struct {
	Address netip.Addr `json:"address"`
	Public  bool       `json:"public"`
	Role    string     `json:"role"`
}

// Browser is what one browser showed.
type Browser struct {
	Name       string      `json:"name"`
	Version    string      `json:"version"`
	WebRTC     string      `json:"webrtc"`
	SecureDNS  string      `json:"secure_dns"`
	Settings   []string    `json:"settings"`
	Candidates []Candidate `json:"candidates"`
	// UsedProfile is set if it did not run in a new profile.
	UsedProfile bool `json:"used_profile,omitempty"`
}

// Candidate is an address that ICE offered.
type Candidate struct {
	Address string `json:"address"`
	Type    string `json:"type"`
	// Class is "mdns", "private", "relay", "vpn", "outside" or "unknown".
	Class string `json:"class"`
}

// Observation is reported without a verdict.
type Observation struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Observed is false if Findings say only why nothing could be seen.
	Observed bool      `json:"observed"`
	Findings []string  `json:"findings"`
	Browsers []Browser `json:"browsers,omitempty"`
}

// Timeline is a repetition for drawing.
type Timeline struct {
	Start, End time.Time
	Events     []bundle.Event
	// Fault names the fault in a few words.
	Fault string
	// TunnelUp is when probes came through.
	TunnelUp []Span
	Lanes    []Lane
}

// Lane is a stream, or a browser's gatherings.
type Lane struct {
	Traffic
	// Variant tells lanes of the same traffic apart, as "IPv6" does.
	Variant string
	// Stream is its name in the logs, if it has one.
	Stream string
	Spans  []Span
}

// Span is a run of probes with one fate.
type Span struct {
	From, To time.Time
	Fate     Fate
	Count    int
}
