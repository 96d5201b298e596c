// Package inspect finds the clients' fingerprints in a capture, with the server's parsers.
// A flow is reported as soon as its hello is whole, and memory is bounded however long the capture is.
// What may hold a fingerprint and cannot be opened is counted.
package inspect

import (
	"container/list"
	"io"
	"net/netip"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/capture"
	"dyetrace/internal/rules"
)

const (
	// Beyond these, the flow that has waited longest is reported as it stands.
	maxWaiting, maxWaitingBytes = 20_000, 16 << 20
	// patience is how long a flow may wait for the rest of its hello, by the capture's clock. It outlasts a few
	// retransmissions.
	patience = time.Minute
	// remembered is the least number of finished flows that are kept, so that their retransmissions are recognised.
	remembered = 30_000
)

// Flow is one client's opening of one connection.
type Flow struct {
	Frame       int            `json:"frame"` // its first
	Time        time.Time      `json:"time"`
	Transport   string         `json:"transport"` // "tcp", "quic", "dtls", or "udp" for OpenVPN
	Source      netip.AddrPort `json:"source"`
	Destination netip.AddrPort `json:"destination"`
	// Within names the tunnels and protocols that it was found in, from the outside in.
	Within []string `json:"within,omitempty"`
	// Retry marks a second hello on a connection that has been reported, as a server may ask for.
	Retry bool `json:"retry,omitempty"`

	TCP  evidence.TCPSection  `json:"tcp"`
	TLS  evidence.TLSSection  `json:"tls"`
	QUIC evidence.QUICSection `json:"quic"`
	// Client goes by the hello alone. A capture hides the User-Agent, so the claim is unknown.
	Client rules.Client `json:"client"`
}

// key names one direction of a connection. QUIC connections may share a port, so they are told apart by an id.
type key struct {
	from, to netip.AddrPort
	id       string
}

// waiting is a flow whose hello is not yet whole.
type waiting struct {
	Flow
	key   key
	bytes int
	place *list.Element

	// isRepeat is set if the same hello may have been reported. The flow is then dropped if its hello stays unfinished.
	isRepeat bool

	stream
	flight
	dtls pieces
}

// sighting is an IP packet, and where in the capture it was found.
type sighting struct {
	frame  int
	time   time.Time
	ip     []byte
	within []string
}

type inspector struct {
	report func(Flow) error
	err    error // the first of report

	waiting map[key]*waiting
	order   list.List // of *waiting, oldest first
	bytes   int
	// When recent is full it becomes older, and what was there is forgotten.
	recent, older map[key]finished

	fragments fragmentTable
	wrappings wrappings
	openVPN   map[key]openVPNFlow
	unopened  map[obstacle]Unopened
}

// Capture reports each flow. Its error is report's, or that of capture.Stream, after
// which the flows that were under way have been reported too.
func Capture(input io.Reader, report func(Flow) error) (Summary, error) {
	in := &inspector{
		report: report, waiting: map[key]*waiting{}, recent: map[key]finished{},
		openVPN: map[key]openVPNFlow{}, unopened: map[obstacle]Unopened{},
	}
	in.wrappings = newWrappings()
	in.fragments = newFragmentTable(func(frame int) { in.count(fragments, frame) })
	totals, err := capture.StreamAll(input, func(frame capture.Frame) error {
		in.addPacket(sighting{frame: frame.Number, time: frame.Time, ip: frame.IP})
		return in.finishOverdue(frame.Time)
	}, func(frame capture.OtherFrame) error {
		in.addOtherFrame(frame)
		return in.finishOverdue(frame.Time)
	})
	in.fragments.giveUpAll()
	for in.order.Len() > 0 {
		in.finish(in.order.Front().Value.(*waiting))
	}
	if in.err != nil {
		err = in.err
	}
	return in.summary(totals), err
}

// finishOverdue returns the first error of reporting a flow.
func (in *inspector) finishOverdue(now time.Time) error {
	for in.order.Len() > 0 {
		oldest := in.order.Front().Value.(*waiting)
		if in.order.Len() <= maxWaiting && in.bytes <= maxWaitingBytes && now.Sub(oldest.Time) <= patience {
			break
		}
		in.finish(oldest)
	}
	return in.err
}

func (in *inspector) addPacket(seen sighting) {
	p, isIP := decodePacket(seen.ip)
	if !isIP {
		in.addWrapped(seen, "", seen.ip)
		return
	}
	if p.isFragment() {
		var isWhole bool
		p, isWhole = in.fragments.add(seen, p)
		if !isWhole {
			return
		}
	}
	s, hasPorts := p.segment()
	switch {
	case !hasPorts:
		in.addOtherProtocol(seen, p)
	case p.protocol == protocolTCP:
		in.countOpenVPN(seen.frame, s, openVPNMessage(s))
		in.addSegment(seen, s)
	default:
		in.addDatagram(seen, s)
	}
}

func (in *inspector) addDatagram(seen sighting, s segment) {
	switch {
	case in.countOpenVPN(seen.frame, s, s.payload):
	case in.addOpenVPNDatagram(seen, s):
	case in.addInitials(seen, s):
	case isOtherQUIC(s):
		in.count(otherQUIC, seen.frame)
	case isWireGuard(s):
		in.count(encryptedTunnel("WireGuard"), seen.frame)
	case isIPsec(s):
		in.count(encryptedTunnel("IPsec"), seen.frame)
	case in.addTunnelDatagram(seen, s):
	case in.addDTLS(seen, s):
	case in.addRelayedInitials(seen, s):
	case findHello(s.payload) >= 0:
		in.count(embeddedHellos, seen.frame)
	}
}

var (
	unfinished = evidence.Missing(evidence.NotCaptured, "The capture does not hold the whole ClientHello.")
	malformed  = evidence.Missing(evidence.Malformed, "The ClientHello could not be read.")
)

func (in *inspector) start(k key, seen sighting, transport string) *waiting {
	w := &waiting{key: k}
	w.Flow = Flow{Frame: seen.frame, Time: seen.time.UTC(), Transport: transport, Source: k.from, Destination: k.to, Within: seen.within}
	w.TCP.Availability, w.TLS.Availability, w.QUIC.Availability = evidence.ProtocolNotUsed("TCP"), unfinished, evidence.ProtocolNotUsed("QUIC")
	w.place, in.waiting[k] = in.order.PushBack(w), w
	return w
}

func (in *inspector) charge(w *waiting, bytes int) { w.bytes, in.bytes = w.bytes+bytes, in.bytes+bytes }

func (in *inspector) forget(w *waiting) {
	in.order.Remove(w.place)
	in.bytes -= w.bytes
	delete(in.waiting, w.key)
}

func (in *inspector) finish(w *waiting) {
	in.forget(w)
	isTCP := w.Transport == "tcp"
	if isTCP {
		in.remember(w.key, w.finished)
	}
	switch {
	case w.isRepeat && w.TLS.TLS == nil:
		return
	case isTCP && !w.hasHello && w.missedAt > 0:
		in.count(embeddedHellos, w.missedAt)
		w.TLS.Availability = evidence.Missing(evidence.NotCaptured, "This connection has a ClientHello that could not be opened.")
	case isTCP && !w.hasHello:
		w.TLS.Availability = evidence.Missing(evidence.NotCaptured, "The capture holds no ClientHello of this connection.")
	case w.TLS.TLS == nil:
		in.count(unreadableHello, w.Frame)
	}
	if in.err == nil {
		w.Client = rules.NameClient(evidence.Connection{Fingerprints: evidence.Fingerprints{TLS: w.TLS}})
		in.err = in.report(w.Flow)
	}
}

func (in *inspector) remember(k key, f finished) {
	if len(in.recent) >= remembered {
		in.recent, in.older = make(map[key]finished, remembered), in.recent
	}
	in.recent[k] = f
}

func (in *inspector) recall(k key) (finished, bool) {
	if f, known := in.recent[k]; known {
		return f, true
	}
	f, known := in.older[k]
	return f, known
}
