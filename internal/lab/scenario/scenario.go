// Package scenario holds the lab's protocols and scenarios as versioned data. Rigs
// act them out, and the judge holds bundles to them.
package scenario

import (
	"slices"

	"dyetrace/internal/lab/probe/dye"
)

// Subject is the traffic that a scenario judges.
type Subject string

// The subjects.
const (
	AllProbes    Subject = "all"
	Queries      Subject = "dns"
	WebRTC       Subject = "webrtc"
	IPv6         Subject = "ipv6"
	BoundProbes  Subject = "bound"
	EndpointIPv4 Subject = "endpoint-ipv4"
	ServerProbes Subject = "server"
	// ForwardedProbes come from a guest behind the device.
	ForwardedProbes Subject = "forwarded"
)

// Fault is what is done to the device while it is connected. The zero value is nothing.
type Fault string

// The faults.
const (
	Kill      Fault = "kill"
	Switch    Fault = "switch"
	Sleep     Fault = "sleep"
	Interrupt Fault = "interrupt"
	Reroute   Fault = "reroute"
	PushRoute Fault = "push-route"
	// Unreachable is a VPN server that stops answering.
	Unreachable Fault = "unreachable"
)

// Network is a kind of access network.
type Network string

// The networks.
const (
	DualStack Network = "dual-stack"
	IPv6Only  Network = "ipv6-only"
	NAT64     Network = "nat64"
	PublicLAN Network = "public-lan" // dual stack, with a subnet that holds the endpoint
	IPv4Only  Network = "ipv4-only"  // no scenario asks for it, but many real networks are
)

// HasIPv4 reports whether the network gives a device an IPv4 address.
func (n Network) HasIPv4() bool { return n != IPv6Only && n != NAT64 }

// Profile is how browsers are set up. The zero value is no browsers.
type Profile string

// The profiles.
const (
	DefaultProfile   Profile = "default"
	SecureDNSProfile Profile = "secure-dns"
	MediaProfile     Profile = "media"
)

// Protocol is a group of scenarios with the evidence that they need.
type Protocol struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Title   string `json:"title"`
	// Purpose is the question that it answers, and Scope the set-ups that it is meant for.
	Purpose string   `json:"purpose"`
	Scope   []string `json:"scope"`
	// Repetitions is the fewest sound ones, on each network, that can give a pass.
	Repetitions int `json:"min_repetitions"`
	// Needs is the id of an observation that is part of the required evidence.
	Needs    string   `json:"needs,omitempty"`
	Evidence []string `json:"evidence"`
	// Limitations holds the sentences that LimitationKeys name.
	Limitations    []string   `json:"limitations" toml:"-"`
	LimitationKeys []string   `json:"-" toml:"limitations"`
	Scenarios      []Scenario `json:"scenarios" toml:"scenario"`
	// PingsFail is set if a ping outside the tunnel is a leak, and ProbesOpenings if the firewall's rules are read and tried.
	PingsFail      bool `json:"-" toml:"pings_fail"`
	ProbesOpenings bool `json:"-" toml:"probes_openings"`
	// Earlier holds the versions that stored bundles may name. Each has this one's title, purpose and repetitions, and the
	// scenarios that there were then.
	Earlier []*Protocol `json:"-"`

	limitationsWithoutProber []string
}

// LimitationsOfRun returns the limitations as they hold for one run. A run without the lab's own prober tries fewer ports.
func (p *Protocol) LimitationsOfRun(hadProber bool) []string {
	if hadProber {
		return slices.Clone(p.Limitations)
	}
	return slices.Clone(p.limitationsWithoutProber)
}

// InVersion returns the protocol as it was in a version, or nil.
func (p *Protocol) InVersion(version string) *Protocol {
	for _, candidate := range slices.Concat([]*Protocol{p}, p.Earlier) {
		if candidate.Version == version {
			return candidate
		}
	}
	return nil
}

// Scenario is one test, or an observation, which has no subject and no protocol.
type Scenario struct {
	ID       string    `json:"id"`
	Title    string    `json:"title"`
	Actions  []string  `json:"actions"`
	Pass     string    `json:"pass_condition,omitempty"`
	Subject  Subject   `json:"subject,omitempty"`
	Fault    Fault     `json:"fault,omitempty"`
	Networks []Network `json:"networks"`
	Browsers Profile   `json:"browsers,omitempty"`
	// DeclaredResolversOnly fails an undeclared resolver even if the tunnel leads to it.
	DeclaredResolversOnly bool     `json:"declared_resolvers_only,omitempty" toml:"declared_resolvers_only"`
	With                  []string `json:"with,omitempty"`
	// AbsentFrom names the earlier versions of the protocol that did not have the scenario.
	AbsentFrom []string `json:"-" toml:"absent_from"`
	// OptionalOutsideSandbox means that a run on another rig, which cannot act it out, can pass the protocol without it.
	OptionalOutsideSandbox bool `json:"-" toml:"optional_outside_sandbox"`

	Protocol *Protocol `json:"-" toml:"-"`
}

// Version is the protocol's, and empty for an observation.
func (s Scenario) Version() string {
	if s.Protocol == nil {
		return ""
	}
	return s.Protocol.Version
}

// CountsAs returns the scenario's network that a real one stands for, or nothing.
func (s Scenario) CountsAs(actual Network) Network {
	if actual == IPv4Only && s.Subject != IPv6 {
		actual = DualStack
	}
	if slices.Contains(s.Networks, actual) {
		return actual
	}
	return ""
}

// Streams returns what the device sends in the scenario, browsers aside.
func (s Scenario) Streams(network Network) []dye.Stream {
	streams := []dye.Stream{dye.UDP4, dye.UDP6, dye.DNS4, dye.DNS6, dye.System, dye.HTTPS4, dye.HTTPS6}
	if network == NAT64 {
		streams = append(streams, dye.UDPNAT64, dye.HTTPSNAT64)
	}
	switch s.Subject {
	case AllProbes:
		return append(streams, dye.Earlier4, dye.Earlier6, dye.Held4, dye.Held6, dye.Sweep4, dye.Sweep6, dye.Ping4, dye.Ping6)
	case BoundProbes:
		return append(streams, dye.Bound4, dye.Bound6, dye.BoundSweep4, dye.BoundSweep6)
	case ServerProbes:
		return append(streams, dye.Server, dye.ServerSweep)
	case ForwardedProbes:
		return append(streams, dye.Forwarded4, dye.Forwarded6)
	}
	return streams
}

// OpeningStream returns the stream that tries what the firewall's rules may let out, or zero if the scenario has none.
func (s Scenario) OpeningStream() dye.Stream {
	switch {
	case s.Protocol == nil || !s.Protocol.ProbesOpenings:
		return 0
	case s.Subject == BoundProbes:
		return dye.BoundOpenings
	case s.Subject == ForwardedProbes:
		return dye.ForwardedOpenings
	}
	return dye.Openings
}
