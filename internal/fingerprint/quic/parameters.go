package quic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"
)

// Format names the canonical string. A change to the string needs a new name.
const Format = "myleaks-quic-v1"

// MaxParameters bounds the transport parameters of one hello.
const MaxParameters = 128

const (
	idDisableMigration = 12
	idMaxDatagramFrame = 32
)

// fixed lists the ids that every canonical string has, in order, each with the
// value that RFC 9000, section 18.2, gives it when it is not sent.
var fixed = [...]struct{ id, absent uint64 }{
	{1, 0}, {3, 65527}, {4, 0}, {5, 0}, {6, 0}, {7, 0}, {8, 0}, {9, 0}, {10, 3}, {11, 25}, {idDisableMigration, 0}, {14, 2},
}

var parameterNames = map[uint64]string{
	0x00: "original_destination_connection_id", 0x01: "max_idle_timeout", 0x02: "stateless_reset_token",
	0x03: "max_udp_payload_size", 0x04: "initial_max_data", 0x05: "initial_max_stream_data_bidi_local",
	0x06: "initial_max_stream_data_bidi_remote", 0x07: "initial_max_stream_data_uni", 0x08: "initial_max_streams_bidi",
	0x09: "initial_max_streams_uni", 0x0a: "ack_delay_exponent", 0x0b: "max_ack_delay", 0x0c: "disable_active_migration",
	0x0d: "preferred_address", 0x0e: "active_connection_id_limit", 0x0f: "initial_source_connection_id",
	0x10: "retry_source_connection_id", 0x11: "version_information", 0x1d: "reset_stream_at",
	0x20: "max_datagram_frame_size", 0x2ab2: "grease_quic_bit", 0x3127: "initial_rtt",
	0x3128: "google_connection_options", 0x3129: "user_agent", 0x4752: "google_version",
	0xff73db: "version_information (draft)", 0xff02de1a: "min_ack_delay (draft)", 0xff04de1b: "min_ack_delay",
}

// Parameter is one transport parameter as it was sent.
type Parameter struct {
	ID   uint64
	Data []byte
}

// GREASE reports whether the id is reserved (RFC 9000, section 18.1).
func (p Parameter) GREASE() bool { return p.ID%31 == 27 }

// Name returns the registered name, "GREASE" or "unknown".
func (p Parameter) Name() string {
	if name, known := parameterNames[p.ID]; known || !p.GREASE() {
		return cmp.Or(name, "unknown")
	}
	return "GREASE"
}

// Integer returns the value of a parameter that RFC 9000 or 9221 defines as one.
func (p Parameter) Integer() (value uint64, ok bool) {
	data := cryptobyte.String(p.Data)
	ok = isInteger(p.ID) && readVarint(&data, &value) && data.Empty()
	return value, ok
}

func isInteger(id uint64) bool {
	return id == 1 || id >= 3 && id <= 11 || id == 14 || id == idMaxDatagramFrame
}

// Parameters is a client's transport parameters in wire order.
type Parameters []Parameter

// ParseParameters reads the TLS extension's data (RFC 9000, section 18).
func ParseParameters(extension []byte) (Parameters, error) {
	var all Parameters
	for s := cryptobyte.String(extension); !s.Empty(); {
		var p Parameter
		if !readVarint(&s, &p.ID) || !readPrefixed(&s, &p.Data) {
			return nil, errors.New("parse transport parameters: cut short")
		}
		if _, ok := p.Integer(); isInteger(p.ID) && !ok {
			return nil, fmt.Errorf("parse transport parameters: %s is not an integer", p.Name())
		}
		all = append(all, p)
		if len(all) > MaxParameters {
			return nil, fmt.Errorf("parse transport parameters: more than %d", MaxParameters)
		}
	}
	return all, nil
}

// Defaulted lists the ids for which the canonical string holds a default value.
func (ps Parameters) Defaulted() []uint64 {
	ids := []uint64{}
	for _, f := range fixed {
		if _, sent := ps.value(f.id); !sent {
			ids = append(ids, f.id)
		}
	}
	return ids
}

// Canonical returns the myleaks-quic-v1 string.
func (ps Parameters) Canonical(version uint32) string {
	pairs := make([]string, 0, len(fixed)+1)
	for _, f := range fixed {
		value, sent := ps.value(f.id)
		if !sent {
			value = f.absent
		}
		pairs = append(pairs, fmt.Sprintf("%d:%d", f.id, value))
	}
	if value, sent := ps.value(idMaxDatagramFrame); sent {
		pairs = append(pairs, fmt.Sprintf("%d:%d", idMaxDatagramFrame, value))
	}
	return "VER=" + VersionName(version) + "|TP=" + strings.Join(pairs, ",") + "|GREASE=NE"
}

func (ps Parameters) value(id uint64) (value uint64, sent bool) {
	i := slices.IndexFunc(ps, func(p Parameter) bool { return p.ID == id })
	switch {
	case i < 0:
		return 0, false
	case id == idDisableMigration: // a flag, with no data
		return 1, true
	}
	return ps[i].Integer()
}
