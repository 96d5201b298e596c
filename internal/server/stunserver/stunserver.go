// Package stunserver tells clients their address (RFC 8489), and ties STUN traffic
// to a visit. It never relays.
//
// A Binding request has no room for a token that a page could set. So the page also
// names this server as a TURN server, with the token as its user name; the browser
// sends that in its second Allocate request, and both are refused.
package stunserver

import (
	"net/netip"
	"slices"

	"github.com/pion/stun/v3"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/observe"
)

// Limit is for sources that are not proven. It allows each network many times the dozen requests that one visit makes.
var Limit = ratelimit.Policy{PerSecond: 25, Burst: 100, Bits4: 24, Bits6: 56}

const maxUnknownAttributes = 8

// Recorder notes a source under a token, if the token is valid.
type Recorder interface {
	AddSTUN(token string, source netip.Addr) bool
}

// Server answers STUN requests.
type Server struct {
	Visits  Recorder
	Limiter *proof.Limiter
	Losses  *losses.Log
	Lab     observe.LabLog      // may be nil
	Shared  observe.SharedStore // nil where visits are in memory
}

// Handle is a datagram.Handler. What is not a well-formed request gets no reply.
func (s *Server) Handle(packet []byte, source netip.AddrPort, reply func([]byte)) {
	request := &stun.Message{Raw: packet}
	if request.Decode() != nil || packet[0]>>6 != 0 {
		return
	}
	unlimited := s.noteLabProbe(request, source.Addr())
	if request.Type.Class != stun.ClassRequest {
		return
	}
	signed := request.Contains(stun.AttrFingerprint)
	if signed && stun.Fingerprint.Check(request) != nil {
		return
	}

	var recorded bool
	class, attributes := stun.ClassErrorResponse, []stun.Setter(nil)
	switch request.Type.Method {
	case stun.MethodBinding:
		if unknown := unknownAttributes(request); len(unknown) > 0 {
			attributes = []stun.Setter{stun.ErrorCodeAttribute{Code: stun.CodeUnknownAttribute}, unknown}
		} else {
			class = stun.ClassSuccessResponse
			attributes = []stun.Setter{&stun.XORMappedAddress{IP: source.Addr().AsSlice(), Port: int(source.Port())}}
		}
	case stun.MethodAllocate:
		// Recorded before limiting, so that a flood in a visitor's name cannot hide their address.
		if token, err := request.Get(stun.AttrUsername); err == nil {
			recorded = s.Visits.AddSTUN(string(token), source.Addr())
		}
		// Firefox stalls for 11 s on any other unsigned error.
		attributes = []stun.Setter{stun.ErrorCodeAttribute{Code: stun.CodeUnauthorized}, stun.Realm("dye"), stun.Nonce("dye")}
	default:
		return
	}
	if !unlimited && !s.Limiter.Allow(source.Addr()) {
		s.Losses.Note(source.Addr())
		return
	}
	if signed {
		attributes = append(attributes, stun.Fingerprint)
	}
	header := []stun.Setter{stun.NewTransactionIDSetter(request.TransactionID), stun.NewType(request.Type.Method, class)}
	response, err := stun.Build(append(header, attributes...)...)
	switch {
	case err != nil:
	case recorded && s.Shared != nil:
		s.Shared.Settle(func(error) { reply(response.Raw) })
	default:
		reply(response.Raw)
	}
}

// noteLabProbe logs a message that has a lab's label as its user name. Like a lab's
// query, it is answered past the limit for as long as the log has room.
func (s *Server) noteLabProbe(message *stun.Message, source netip.Addr) (kept bool) {
	label, _ := message.Get(stun.AttrUsername)
	if token, probe, ok := zone.SplitProbe(string(label)); ok && s.Lab != nil {
		_, kept = s.Lab.Add(token, evidence.Arrival{Probe: probe, Service: evidence.ServiceSTUN, Source: source})
	}
	return kept
}

// harmless lists the attributes that a request may carry without being refused: those of STUN itself, and those of
// ICE.
var harmless = []stun.AttrType{
	stun.AttrMappedAddress, stun.AttrXORMappedAddress, stun.AttrErrorCode, stun.AttrUnknownAttributes,
	stun.AttrUsername, stun.AttrUserhash, stun.AttrRealm, stun.AttrNonce, stun.AttrPasswordAlgorithm,
	stun.AttrPriority, stun.AttrUseCandidate,
}

// unknownAttributes lists what a client requires and this server cannot do (RFC
// 8489, section 6.3.1), such as answering from another address.
func unknownAttributes(request *stun.Message) (unknown stun.UnknownAttributes) {
	for _, attribute := range request.Attributes {
		kind := attribute.Type
		switch {
		case kind == stun.AttrMessageIntegrity || kind == stun.AttrMessageIntegritySHA256:
			return unknown // what follows is to be ignored (section 14.5)
		case kind.Required() && !slices.Contains(harmless, kind) && !slices.Contains(unknown, kind) && len(unknown) < maxUnknownAttributes:
			unknown = append(unknown, kind)
		}
	}
	return unknown
}
