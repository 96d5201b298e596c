package leaks

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/quic"
	"dyetrace/internal/fingerprint/wire"
)

const (
	// mostUnfinished bounds the hellos that wait for their next packet.
	mostUnfinished = 32
	longestName    = 253
)

// nameReader finds the name of the site that a packet is about. The zero value is ready.
type nameReader struct {
	unfinished map[[2]netip.AddrPort]*hello
	lastAdded  time.Time
}

// hello is the first message of TLS, which may take several packets. One of its fields is set.
type hello struct {
	overTCP  *clienthello.Assembler
	overQUIC *quic.Handshake
}

func (r *nameReader) read(p packet, now time.Time) string {
	if len(p.Payload) == 0 {
		return ""
	}
	if p.Destination.Port() == resolvers.Port {
		return questionIn(p)
	}
	ends := [2]netip.AddrPort{p.Source, p.Destination}
	h := r.unfinished[ends]
	if h == nil {
		h = &hello{}
	}
	delete(r.unfinished, ends)
	message, err := h.add(p)
	if errors.Is(err, wire.ErrIncomplete) {
		if r.unfinished == nil || len(r.unfinished) >= mostUnfinished {
			r.unfinished = map[[2]netip.AddrPort]*hello{}
		}
		r.unfinished[ends] = h
		r.lastAdded = now
	}
	if err != nil {
		return ""
	}
	parsed, err := clienthello.Parse(message)
	if err != nil || len(parsed.ServerName) > longestName {
		return ""
	}
	return parsed.ServerName
}

// forgetIfIdle drops the parts of hellos whose next packet has not come.
func (r *nameReader) forgetIfIdle(now time.Time) {
	if now.Sub(r.lastAdded) > time.Second {
		r.unfinished = nil
	}
}

func (h *hello) add(p packet) (message []byte, err error) {
	if p.protocol == firewall.TCP {
		if h.overTCP == nil {
			h.overTCP = &clienthello.Assembler{}
		}
		h.overTCP.Feed(p.Payload)
		return h.overTCP.Message()
	}
	initial, _, err := quic.ParseInitial(p.Payload)
	if err != nil {
		return nil, errors.New("it is no first packet of QUIC")
	}
	if h.overQUIC == nil {
		h.overQUIC, err = quic.NewHandshake(initial)
	} else {
		err = h.overQUIC.Add(initial)
	}
	if err != nil {
		return nil, err
	}
	return h.overQUIC.Hello()
}

// questionIn returns the name that a DNS query asks for, or nothing.
func questionIn(p packet) string {
	const lengthPrefix = 2
	message := p.Payload
	if p.protocol == firewall.TCP && len(message) > lengthPrefix {
		message = message[lengthPrefix:]
	}
	var query dns.Msg
	if query.Unpack(message) != nil || query.Response || len(query.Question) == 0 {
		return ""
	}
	name := strings.ToLower(query.Question[0].Name)
	if name == "." {
		return name
	}
	return strings.TrimSuffix(name, ".")
}
