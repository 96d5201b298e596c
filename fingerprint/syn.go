package fingerprint

import "dyetrace/internal/fingerprint/tcpsyn"

// SYN is the first packet of a TCP connection. It describes the client's operating system, or that of a proxy in between.
type SYN struct {
	// TTL is what was left of it on arrival.
	TTL    int
	Window int
	// MSS and WindowScale are -1 if they were not sent.
	MSS         int
	WindowScale int
	// Options are names such as "MSS", "SACK" and "NOP", in the order sent.
	Options []string

	canonical string
}

// ParseSYN reads an IPv4 or IPv6 packet, from the start of its IP header.
func ParseSYN(packet []byte) (*SYN, error) {
	syn, err := tcpsyn.Parse(packet)
	if err != nil {
		return nil, err
	}
	return &SYN{
		TTL: syn.TTL, Window: syn.Window, MSS: syn.MSS, WindowScale: syn.WindowScale, Options: syn.OptionTokens(),
		canonical: syn.Canonical(),
	}, nil
}

// Canonical returns the fingerprint in the format myleaks-tcp-v1, which dyetrace's manual describes.
func (s *SYN) Canonical() string { return s.canonical }
