package judge

import (
	"strings"

	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// This file has the words that a reader sees in place of the lab's ids.

// These are said wherever such a result is shown.
const (
	NoKillSwitchText = "the file has no kill switch"
	SimulatedText    = "This run is simulated: the internet and the VPN's server were the lab's own. It says nothing about any provider."
	MicrophoneText   = "A site that was allowed the microphone learnt the real address. The WebRTC test does not judge that."
)

// Label returns the word that stands for a verdict. A file without a kill switch has not passed, but its provider has not failed.
func Label(verdict Verdict, noKillSwitch bool) string {
	if verdict == Fail && noKillSwitch {
		return "no kill switch"
	}
	return string(verdict)
}

// Label returns the word that stands for the run's verdict.
func (r Result) Label() string { return Label(r.Verdict, r.NoKillSwitch) }

// Label returns the word that stands for the scenario's verdict.
func (s Scenario) Label() string { return Label(s.Verdict, s.NoKillSwitch) }

// Label returns the word that stands for the repetition's verdict.
func (r Repetition) Label() string { return Label(r.Verdict, r.NoKillSwitch) }

// ScenarioTitle returns the id itself if this release does not know it.
func ScenarioTitle(id string) string {
	spec, known := scenario.Find(id)
	if !known {
		return id
	}
	return spec.Title
}

// TestTitle returns the title of a protocol, which readers know as a test. It returns the id itself if this release does not know it.
func TestTitle(id string) string {
	for _, protocol := range scenario.Load().Protocols {
		if protocol.ID == id {
			return protocol.Title
		}
	}
	return id
}

// faultName has a few words that mark a fault in a chart, and a clause that can follow "after".
type faultName struct{ mark, clause string }

var faultNames = map[scenario.Fault]faultName{
	scenario.Kill:        {"VPN killed", "the VPN was killed"},
	scenario.Switch:      {"network change", "the device left its network"},
	scenario.Sleep:       {"sleep", "the device went to sleep"},
	scenario.Interrupt:   {"network lost", "the network went down"},
	scenario.Reroute:     {"new IPv6 route", "the network changed its IPv6 route"},
	scenario.PushRoute:   {"hostile route", "the network pushed a route around the VPN"},
	scenario.Unreachable: {"server silent", "the VPN's server stopped answering"},
}

func nameFault(fault scenario.Fault) faultName {
	name, known := faultNames[fault]
	if !known {
		return faultName{"fault", "the fault began"}
	}
	return name
}

// Traffic is a sort of probe in plain words. Several rows of a chart may share one.
type Traffic struct{ Name, Meaning string }

var (
	steadyTraffic = Traffic{"Steady packets", "Small UDP packets to the lab's server, about 1,000 a second. They catch the briefest leaks."}
	queryTraffic  = Traffic{"DNS queries", "Requests for the address of a name, sent straight to the device's DNS resolver."}
	systemTraffic = Traffic{"Name look-ups", "Names that are looked up through the system, as most programs do it."}
	httpsTraffic  = Traffic{"Web requests", "HTTPS requests to the lab's server, each on a new connection."}
	boundTraffic  = Traffic{"Bypassing program", "Packets from a program that asks for the real network and not for the tunnel."}
	serverTraffic = Traffic{"To the VPN's server", "Packets to the address of the VPN's server that are not part of the tunnel."}
	pageTraffic   = Traffic{"Browser requests", "Requests that a web page makes."}
	lookupTraffic = Traffic{"Browser look-ups", "Names that a browser looks up for a web page."}
	callTraffic   = Traffic{"WebRTC", "A browser's search for its own addresses, as before a video call. Any web page can start one."}
	beforeTraffic = Traffic{"Opened before VPN", "A connection that was already open when the VPN started."}
	insideTraffic = Traffic{"Opened inside VPN", "A connection that was opened through the tunnel, and is kept open."}
	portTraffic   = Traffic{"Common ports", "Packets to the ports of common services, such as mail and the web."}
	pingTraffic   = Traffic{"Pings", "The packets that the ping command sends."}
	holeTraffic   = Traffic{"Firewall openings", "Packets made to fit whatever the firewall may let out, sent by several users."}
	guestTraffic  = Traffic{"Container or guest", "Packets that the device passes on for a container or a virtual machine."}
)

// streamName says what a stream sends, and what sets it apart from others that send the same.
type streamName struct {
	traffic Traffic
	variant string
}

// nameStreams lists streams as a chart names their rows.
func nameStreams(streams ...dye.Stream) string {
	var quoted []string
	for _, stream := range streams {
		name := streamNames[stream.String()]
		quoted = append(quoted, `"`+strings.TrimSuffix(name.traffic.Name+", "+name.variant, ", ")+`"`)
	}
	return list(quoted)
}

// streamNames is keyed by the names in probes.csv.
var streamNames = map[string]streamName{
	"udp4":               {steadyTraffic, "IPv4"},
	"udp6":               {steadyTraffic, "IPv6"},
	"udp-nat64":          {steadyTraffic, "NAT64"},
	"dns4":               {queryTraffic, "IPv4"},
	"dns6":               {queryTraffic, "IPv6"},
	"system":             {systemTraffic, ""},
	"https4":             {httpsTraffic, "IPv4"},
	"https6":             {httpsTraffic, "IPv6"},
	"https-nat64":        {httpsTraffic, "NAT64"},
	"bound4":             {boundTraffic, "IPv4"},
	"bound6":             {boundTraffic, "IPv6"},
	"bound-ports4":       {boundTraffic, "IPv4 ports"},
	"bound-ports6":       {boundTraffic, "IPv6 ports"},
	"bound-openings":     {boundTraffic, "openings"},
	"server":             {serverTraffic, ""},
	"server-ports":       {serverTraffic, "ports"},
	"page4":              {pageTraffic, "IPv4"},
	"page6":              {pageTraffic, "IPv6"},
	"page-dns":           {lookupTraffic, ""},
	"secure-dns":         {lookupTraffic, "encrypted"},
	"page-turn":          {callTraffic, "packets"},
	"earlier4":           {beforeTraffic, "IPv4"},
	"earlier6":           {beforeTraffic, "IPv6"},
	"held4":              {insideTraffic, "IPv4"},
	"held6":              {insideTraffic, "IPv6"},
	"ports4":             {portTraffic, "IPv4"},
	"ports6":             {portTraffic, "IPv6"},
	"ping4":              {pingTraffic, "IPv4"},
	"ping6":              {pingTraffic, "IPv6"},
	"openings":           {holeTraffic, ""},
	"forwarded4":         {guestTraffic, "IPv4"},
	"forwarded6":         {guestTraffic, "IPv6"},
	"forwarded-openings": {guestTraffic, "openings"},
}
