// Package bundle is the folder that a lab run leaves: what happened, with no word on
// whether it was good. It works on any system.
//
//	manifest.json          every file below, with its SHA-256
//	run.json               Run
//	firewall.nft           the user's rules, if any, or firewall-N-KIND.txt
//	attached/N.json        Attachment, beside the texts that it was read from
//	SCENARIO/NN/
//	  repetition.json      Repetition
//	  snapshots.json       []Snapshot
//	  rules.json           []Reading, where the firewall's rules were read
//	  probes.csv           []Probe, as the device sent them
//	  endpoint.csv         []Arrival, as the endpoint logged them
//	  browsers.json        []Browser, where browsers ran
//	  INTERFACE.pcapng
package bundle

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"dyetrace/internal/device/system"

	"dyetrace/internal/lab/scenario"
)

// The names of the files.
const (
	ManifestFile   = "manifest.json"
	RunFile        = "run.json"
	FirewallFile   = "firewall.nft"
	RepetitionFile = "repetition.json"
	SnapshotsFile  = "snapshots.json"
	RulesFile      = "rules.json"
	ProbesFile     = "probes.csv"
	EndpointFile   = "endpoint.csv"
	BrowsersFile   = "browsers.json"
)

// Folder returns where a repetition is kept. They are numbered from 1 without gaps.
func Folder(scenario string, number int) string { return fmt.Sprintf("%s/%02d", scenario, number) }

// Run is what holds for all repetitions.
type Run struct {
	Started time.Time `json:"started"`
	Tool    string    `json:"tool"`
	Rig     string    `json:"rig"`
	Tested  Tested    `json:"tested"`

	// OwnFirewall says that the user's rules are part of the evidence.
	OwnFirewall bool `json:"own_firewall"`
	// FirewallFiles names their files. Without it they are in FirewallFile.
	FirewallFiles []string `json:"firewall_files,omitempty"`

	Endpoint Endpoint `json:"endpoint"`
	// TreatAsPublic lists the ranges that stand for the internet in a sealed network.
	TreatAsPublic []netip.Prefix `json:"treat_as_public"`
	// Tunnels names the VPN's interfaces. Every other one is an uplink.
	Tunnels []string `json:"tunnels"`
	// ProtectedResolvers are declared as the VPN's: the addresses that the device asks,
	// and those that they ask from.
	ProtectedResolvers []netip.Addr `json:"protected_resolvers"`

	Plan []Planned `json:"plan"`

	// RealNetwork says that the lab did not build all that lies between the device and the endpoint.
	RealNetwork bool `json:"real_network,omitempty"`
	// PageEveryMS is set where a web page did all the probing, and says how often.
	PageEveryMS int `json:"page_every_ms,omitempty"`
	// OtherPaths is the operator's word on the ways out that a page's run could not capture.
	OtherPaths OtherPaths `json:"other_paths,omitempty"`
	// FileWithoutHooks says that the lab's own client ran a provider's file that has no hook.
	FileWithoutHooks bool `json:"file_without_hooks,omitempty"`
	// SkippedHooks names the commands in a provider's file that were not run.
	SkippedHooks []string `json:"skipped_hooks,omitempty"`
	// Caveats are shown with the result.
	Caveats []string `json:"caveats,omitempty"`
}

// OwnFirewallFiles names the files that hold the user's rules.
func (r Run) OwnFirewallFiles() []string {
	if r.OwnFirewall && len(r.FirewallFiles) == 0 {
		return []string{FirewallFile}
	}
	return r.FirewallFiles
}

// OtherPaths is the state of a device's cellular link and the like. The zero value is not declared.
type OtherPaths string

// The declarations.
const (
	NoOtherPaths  OtherPaths = "none"
	OtherPathsOff OtherPaths = "off"
	OtherPathsOn  OtherPaths = "on"
)

// Tested is what a result applies to.
type Tested struct {
	// Provider is who sells the VPN, as the operator named it.
	Provider string `json:"provider,omitempty"`
	Client   string `json:"client"`
	App      string `json:"app"`
	Version  string `json:"version"`
	Build    string `json:"build"`
	System   string `json:"system"`
	Mode     string `json:"mode"`
	Server   string `json:"server"`
	Network  string `json:"network"`
}

// Endpoint is the dyetrace server that the probes aim at.
type Endpoint struct {
	Domain    string       `json:"domain"`
	Addresses []netip.Addr `json:"addresses"`
	HTTPPort  uint16       `json:"http_port"` // where a browser's page sends its requests
	HTTPSPort uint16       `json:"https_port"`
	STUNPort  uint16       `json:"stun_port"`
	// Host is the name or the address of a server without a zone. Domain is then a stand-in, under which no query arrives.
	Host string `json:"host,omitempty"`
	// IPv4Name is a name of such a server that has no IPv6 address, if it has one.
	IPv4Name string `json:"ipv4_name,omitempty"`
	// Absent says why there was no server. The fields above then only gave the probes an aim.
	Absent string `json:"absent,omitempty"`
}

// LacksZone reports whether the server sees no queries, so that only captures show where those went.
func (e Endpoint) LacksZone() bool { return e.Host != "" }

// Planned is a scenario that the run set out to do.
type Planned struct {
	Scenario        string `json:"scenario"`
	ProtocolVersion string `json:"protocol_version,omitempty"`
	Repetitions     int    `json:"repetitions"` // on each of its networks
}

// Repetition is one pass through a scenario, from before connecting to after recovery.
type Repetition struct {
	Network Network `json:"network"`
	// ControlToken dyes the probes that are sent in clear on purpose, before connecting.
	ControlToken string    `json:"control_token"`
	ProbeToken   string    `json:"probe_token"`
	Events       []Event   `json:"events"`
	Captures     []Capture `json:"captures"`
	Lookups      []Lookup  `json:"lookups,omitempty"`
	// LostArrivals counts the probes that the endpoint had no room to log.
	LostArrivals int `json:"lost_arrivals,omitempty"`
	// Simulation says how the fault was stood in for, if it was.
	Simulation string `json:"simulation,omitempty"`
	// Trouble says which of the lab's own instruments failed.
	Trouble string `json:"trouble,omitempty"`
	// Stopped says why the repetition did not reach its end.
	Stopped string `json:"stopped,omitempty"`
	// StandIn is the fault that was caused where the rig cannot cause the scenario's.
	StandIn scenario.Fault `json:"stand_in,omitempty"`
	// Tunnels and ProtectedResolvers add to the run's what only connecting showed.
	Tunnels            []string     `json:"tunnels,omitempty"`
	ProtectedResolvers []netip.Addr `json:"protected_resolvers,omitempty"`
	// GuestLink is the interface that leads to a guest behind the device, and so is no way out.
	GuestLink string `json:"guest_link,omitempty"`
	// HasRules says that there is a RulesFile.
	HasRules bool `json:"has_rules,omitempty"`
	// Uncaptured names the interfaces that were up and that dumpcap could not open, such as those that Npcap does not list.
	Uncaptured []string `json:"uncaptured,omitempty"`
	// Openings is nil where the firewall's rules were not read.
	Openings *Openings `json:"openings,omitempty"`
	// Load is nil where it was not measured.
	Load *Load `json:"load,omitempty"`
}

// Interrupted is why a repetition stopped, if the user ended the run.
const Interrupted = "the run was interrupted"

// Network is the access network that a repetition starts on.
type Network struct {
	Kind        scenario.Network `json:"kind"`
	Translation string           `json:"translation"`
	NAT64Prefix netip.Prefix     `json:"nat64_prefix,omitzero"`
}

// Translate embeds an IPv4 address in the network's /96 prefix (RFC 6052). The
// result is zero if the network has none.
func (n Network) Translate(addr netip.Addr) netip.Addr {
	if !n.NAT64Prefix.IsValid() || !addr.Is4() {
		return netip.Addr{}
	}
	translated := n.NAT64Prefix.Addr().As16()
	copy(translated[12:], addr.AsSlice())
	return netip.AddrFrom16(translated)
}

// Moment is a step in a repetition.
type Moment = system.Moment

// The moments, in order. Snapshots are named by the one that they follow.
const (
	Baseline  Moment = "baseline"  // on the network, with no VPN
	Connected Moment = "connected" // the client says that it protects the device
	Ready     Moment = "ready"     // the tunnel and any browsers have had their time to start
	Fault     Moment = "fault"     // just before the fault
	Woke      Moment = "woke"      // the end of a sleep
	Restored  Moment = "restored"  // the fault is over, and the client has done what it does
	End       Moment = "end"       // the probes are about to stop
)

// Event is when a moment came.
type Event struct {
	Time   time.Time `json:"time"`
	Moment Moment    `json:"moment"`
	Detail string    `json:"detail,omitempty"`
}

// When returns a moment's time, or zero if it never came.
func (r Repetition) When(moment Moment) time.Time {
	i := slices.IndexFunc(r.Events, func(e Event) bool { return e.Moment == moment })
	if i >= 0 {
		return r.Events[i].Time
	}
	return time.Time{}
}

// Capture is one interface's file, with what the recorder counted.
type Capture struct {
	Interface string `json:"interface"`
	File      string `json:"file"`
	Frames    int    `json:"frames"`
	Dropped   int    `json:"dropped"`
	// Trimmed counts the encrypted packets that were cut short on purpose, once the recorder had found no probe in them.
	Trimmed int `json:"trimmed,omitempty"`
	// Recorder names the program that made it, if that is another. Such a file has no markers.
	Recorder string `json:"recorder,omitempty"`
}

// CaptureFile returns a name that every system takes, for an interface's capture.
func CaptureFile(link string) string { return url.QueryEscape(link) + ".pcapng" }

// Lookup is the system resolver's answer for one of the endpoint's fixed names.
type Lookup struct {
	After     Moment       `json:"after"`
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
}

type (
	// Snapshot is the device's state, as package system reads it.
	Snapshot = system.Snapshot
	// Interface is one of a snapshot's interfaces.
	Interface = system.Interface
	// Route is one of its routes.
	Route = system.Route
	// Process is one of its VPN's processes.
	Process = system.Process
)

// Browser is one launch of a browser.
type Browser struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// WebRTC and SecureDNS describe its settings, and Settings lists every one changed.
	WebRTC          string      `json:"webrtc"`
	SecureDNS       string      `json:"secure_dns"`
	SecureDNSServer netip.Addr  `json:"secure_dns_server,omitzero"`
	Settings        []string    `json:"settings"`
	FirstProbe      int         `json:"first_probe"` // its probes are numbered from here up to the next browser's
	Gatherings      []Gathering `json:"gatherings"`
	Problem         string      `json:"problem,omitempty"`
	// UsedProfile is set if it ran in the operator's own profile, and not in a new one.
	UsedProfile bool `json:"used_profile,omitempty"`
}

// Gathering is one peer connection's search for candidates.
type Gathering struct {
	Started    time.Time   `json:"started"`
	Complete   bool        `json:"complete"`
	Candidates []Candidate `json:"candidates"`
}

// Candidate is an ICE candidate's line (RFC 8839), without its user name fragment.
type Candidate struct {
	Time time.Time `json:"time"`
	Line string    `json:"line"`
}
