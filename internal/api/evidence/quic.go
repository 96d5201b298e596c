package evidence

import (
	"encoding/hex"
	"fmt"
	"slices"

	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/h3"
	"dyetrace/internal/fingerprint/quic"
	"dyetrace/internal/fingerprint/wire"
)

// QUICSection is a QUIC, or the reason for having none.
type QUICSection struct {
	Availability
	*QUIC
}

// QUIC describes a connection's first flight.
type QUIC struct {
	Fingerprint
	QUICFlight

	JA4        string          `json:"ja4"`
	Version    string          `json:"version"`
	Parameters []QUICParameter `json:"transport_parameters"` // those really sent, in wire order
	Defaulted  []uint64        `json:"defaulted_parameters"` // in the canonical string though not sent
	GREASE     bool            `json:"grease"`
}

// QUICFlight is what the packets around a hello showed.
type QUICFlight struct {
	VersionNumber    uint32 `json:"version_number"`
	DestinationIDLen int    `json:"destination_id_length"`
	SourceIDLen      int    `json:"source_id_length"`
	ZeroRTTAccepted  bool   `json:"zero_rtt_accepted"`
}

// QUICID is a 62-bit number with its name. JavaScript rounds those above 2^53, so
// it is given in hexadecimal as well.
type QUICID struct {
	ID   uint64 `json:"id"`
	Hex  string `json:"id_hex"`
	Name string `json:"name"`
}

// QUICParameter is one transport parameter.
type QUICParameter struct {
	QUICID
	Value *uint64 `json:"value,omitempty"` // where it is an integer
	Data  string  `json:"data_hex"`
}

// HTTP3Section is an HTTP3, or the reason for having none.
type HTTP3Section struct {
	Availability
	*HTTP3
}

// HTTP3 describes a connection's SETTINGS and the current request's header order.
type HTTP3 struct {
	Fingerprint

	// WebTransport marks a session's CONNECT. Browsers may open such a connection
	// with another hello and other settings than one for ordinary requests.
	WebTransport bool           `json:"webtransport"`
	Settings     []HTTP3Setting `json:"settings"`
	GREASE       bool           `json:"grease"`
	HeaderOrder  []string       `json:"header_order"`
}

// HTTP3Setting is one entry of the SETTINGS frame.
type HTTP3Setting struct {
	QUICID
	Value uint64 `json:"value"`
}

func quicID(id uint64, name string) QUICID { return QUICID{id, fmt.Sprintf("%#x", id), name} }

// FromQUICHello describes a handshake message that came in Initial packets.
func FromQUICHello(message []byte, flight QUICFlight, negotiated Negotiated) (TLSSection, QUICSection) {
	hello, err := clienthello.Parse(message)
	if err != nil {
		return TLSSection{Availability: malformed(err)}, QUICSection{Availability: malformed(err)}
	}
	tls := FromHello(hello, clienthello.OverQUIC, negotiated)
	parameters, err := quic.ParseParameters(hello.TransportParameters)
	if err != nil {
		return tls, QUICSection{Availability: malformed(err)}
	}
	return tls, QUICSection{observed, &QUIC{
		Fingerprint: fingerprint(quic.Format, parameters.Canonical(flight.VersionNumber)),
		QUICFlight:  flight,
		JA4:         tls.JA4,
		Version:     quic.VersionName(flight.VersionNumber),
		Parameters: each(parameters, func(p quic.Parameter) QUICParameter {
			parameter := QUICParameter{QUICID: quicID(p.ID, p.Name()), Data: hex.EncodeToString(p.Data)}
			if value, ok := p.Integer(); ok {
				parameter.Value = &value
			}
			return parameter
		}),
		Defaulted: parameters.Defaulted(),
		GREASE:    slices.ContainsFunc(parameters, quic.Parameter.GREASE),
	}}
}

// FromHTTP3 describes a request and the settings of its connection.
func FromHTTP3(settings h3.Settings, request []wire.Header) HTTP3Section {
	return HTTP3Section{observed, &HTTP3{
		Fingerprint:  fingerprint(h3.Format, settings.Canonical()),
		WebTransport: slices.Contains(request, wire.Header{Name: ":protocol", Value: "webtransport"}),
		Settings: each(settings, func(s h3.Setting) HTTP3Setting {
			return HTTP3Setting{quicID(s.ID, s.Name()), s.Value}
		}),
		GREASE:      settings.GREASE(),
		HeaderOrder: each(request, func(h wire.Header) string { return h.Name }),
	}}
}
