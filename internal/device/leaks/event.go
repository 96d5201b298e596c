// Package leaks sees what leaves this machine outside its VPN, and says which program sent it.
//
// It sends nothing, changes nothing, and keeps no payload. A filter in the kernel passes on only the packets that may be leaks.
// That filter is only there to save time: every packet that passes it is judged again.
package leaks

import (
	"net/netip"
	"time"
)

// Kind says what an event is about.
type Kind string

// These are the kinds of event that a Detector reports.
const (
	// KindLeak is some packets that left outside the tunnel.
	KindLeak Kind = "leak"
	// KindUnknown is a stretch of time in which packets could not be examined.
	KindUnknown    Kind = "unknown"
	KindTunnelDown Kind = "tunnel_down"
	KindTunnelUp   Kind = "tunnel_up"
	// KindChange is a change to the machine's network, after which an audit may give another answer.
	KindChange Kind = "change"
)

// Event is something that happened. Its text is whole sentences, and holds names that strangers may have chosen.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Text string    `json:"text"`
	*Leak
	*Gap
}

// Leak is what one sender has sent by one interface since its last event.
type Leak struct {
	Interface string `json:"interface"`
	Protocol  string `json:"protocol"`
	// Destination is that of the first of these packets. Its port is 0 in a protocol without ports.
	Destination netip.AddrPort `json:"destination"`
	// Destinations counts the different ones, up to mostDestinations.
	Destinations int   `json:"destinations"`
	Packets      int64 `json:"packets"`
	// TotalPackets includes those of the earlier events of this leak. Continued is set if there were any.
	TotalPackets int64 `json:"total_packets"`
	Continued    bool  `json:"continued"`
	// Names are the first few that were asked for in DNS, or given as a server's name in TLS or QUIC.
	Names   []string `json:"names,omitempty"`
	Process *Process `json:"process,omitempty"`
	// UID is given where the user is known, even if the process is not.
	UID *uint32 `json:"uid,omitempty"`
	// ForwardedFor is the address of the container or the machine that the packets came from.
	ForwardedFor netip.Addr `json:"forwarded_for,omitzero"`
	Container    string     `json:"container,omitempty"`
}

// Process is the program behind a leak. Its PID is left out if it is beyond this process's sight.
type Process struct {
	Name string `json:"name"`
	PID  int    `json:"pid,omitempty"`
	UID  uint32 `json:"uid"`
}

// Gap is a stretch of time that is not known to be clean. It ends at its event's time.
type Gap struct {
	Since  time.Time `json:"since"`
	Missed int64     `json:"missed_packets"`
}

// Status is how things stand at one moment.
type Status struct {
	// At is when the Detector last did its work, which it does at least once a second.
	At time.Time
	// Tunnel is the interface of the VPN. It is empty while there is none, or it does not answer.
	Tunnel string
	// LANs are the networks next to this machine.
	LANs []netip.Prefix
	// LastLeak and LastGap are zero if there has been none.
	LastLeak, LastGap            time.Time
	LeakedPackets, MissedPackets int64
}

// Options vary a Detector.
type Options struct {
	// Tunnel names the one interface that counts as the VPN. It need not exist yet.
	Tunnel  string
	Allowed Allowed
	// Report is called for each event. Packets queue up while it runs.
	Report func(Event)
}
