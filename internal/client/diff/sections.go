package diff

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/h2"
)

// grease stands for any of the values that a client draws by chance, to keep servers tolerant.
const grease = "GREASE"

type field struct {
	name  string
	items []string
	// isUnknown is set if the client sent it and the file does not have it.
	isUnknown bool
	// isAbsent is set for the content of an extension that was not sent. The list of extensions shows that difference.
	isAbsent bool
}

func list(name string, items []string) field { return field{name: name, items: items} }

type section struct {
	name string
	evidence.Availability
	fields []field // nil unless it was observed
}

func sections(c evidence.Connection, strict bool) []section {
	all := []section{
		{"tls", c.TLS.Availability, tlsFields(c.TLS.TLS, strict)},
		{"http2", c.HTTP2.Availability, http2Fields(c.HTTP2.HTTP2)},
		{"quic", c.QUIC.Availability, quicFields(c.QUIC.QUIC, strict)},
		{"http3", c.HTTP3.Availability, http3Fields(c.HTTP3.HTTP3)},
		{"tcp", c.TCP.Availability, tcpFields(c.TCP.TCP)},
		http1Section(c),
	}
	if strict {
		return all
	}
	for _, s := range all {
		for i, f := range s.fields {
			s.fields[i].items = slices.DeleteFunc(slices.Clone(f.items), func(item string) bool { return item == grease })
		}
	}
	return all
}

func http1Section(c evidence.Connection) section {
	s := section{name: "http1"}
	switch {
	case strings.HasPrefix(c.HTTP.Version, "HTTP/1"):
		var names []string
		for _, header := range c.Headers {
			names = append(names, header.Name)
		}
		s.fields = []field{list("header_order", names)}
	case c.HTTP.Version != "":
		s.Code = evidence.NotUsed
	}
	return s
}

func http2Fields(h *evidence.HTTP2) []field {
	if h == nil {
		return nil
	}
	var settings, window, priorities []string
	for _, setting := range h.Settings {
		if setting.ID&0x0f0f == 0x0a0a { // Chromium reserves these.
			settings = append(settings, grease)
			continue
		}
		settings = append(settings, fmt.Sprintf("%s (%d) = %d", h2.Setting{ID: setting.ID}.Name(), setting.ID, setting.Value))
	}
	for _, frame := range h.Frames {
		if frame.Increment != nil && frame.Stream == 0 && window == nil {
			window = []string{fmt.Sprint(*frame.Increment)}
		}
		if p := frame.Priority; p != nil {
			priorities = append(priorities, fmt.Sprintf("stream %d on %d weight %d exclusive %t", frame.Stream, p.DependsOn, p.Weight, p.Exclusive))
		}
	}
	return []field{
		list("settings", settings),
		list("window_update", window),
		{name: "priorities", items: priorities, isUnknown: h.FramesTruncated},
		list("pseudo_header_order", h.PseudoHeaderOrder),
		{name: "header_order", items: h.HeaderOrder, isUnknown: h.FramesTruncated && h.HeaderOrder == nil},
	}
}

func quicFields(q *evidence.QUIC, strict bool) []field {
	if q == nil {
		return nil
	}
	fields := parts(q.Canonical, "version VER transport_parameters TP")
	if !strict {
		return fields
	}
	var order []string
	for _, parameter := range q.Parameters {
		if parameter.ID%31 == 27 { // RFC 9000, section 18.1
			order = append(order, grease)
		} else {
			order = append(order, fmt.Sprint(parameter.ID))
		}
	}
	return append(fields, list("parameter_order", order))
}

func http3Fields(h *evidence.HTTP3) []field {
	if h == nil {
		return nil
	}
	return append(parts(h.Canonical, "settings SETTINGS"), list("header_order", h.HeaderOrder))
}

func tcpFields(t *evidence.TCP) []field {
	if t == nil {
		return nil
	}
	return parts(t.Canonical, "window WIN mss MSS window_scale WS ecn ECN dont_fragment DF options OPTS")
}

// parts picks values out of a canonical string, given pairs of our name and its. Such a string has no GREASE and no shuffled order.
func parts(canonical, pairs string) (fields []field) {
	for pair := range slices.Chunk(strings.Fields(pairs), 2) {
		_, value, _ := strings.Cut("|"+canonical, "|"+pair[1]+"=")
		value, _, _ = strings.Cut(value, "|")
		fields = append(fields, list(pair[0], strings.Split(value, ",")))
	}
	return fields
}
