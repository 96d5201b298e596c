package leaks

import (
	"net/netip"
	"slices"

	"dyetrace/internal/device/sender"
)

// Allowed is the traffic that is meant to go around the tunnel.
type Allowed struct {
	Prefixes []netip.Prefix
	Users    []uint32
	Programs []string
	// Process is the id of one more, or 0.
	Process int
}

// HasAddress reports whether one of the prefixes holds an address.
func (a Allowed) HasAddress(addr netip.Addr) bool { return holds(a.Prefixes, addr) }

func (a Allowed) hasResolver(addr netip.Addr) bool {
	return slices.ContainsFunc(a.Prefixes, func(prefix netip.Prefix) bool { return prefix.IsSingleIP() && prefix.Addr() == addr })
}

func (a Allowed) hasSender(s sender.Sender) bool {
	// Linux cuts a program's name after this many bytes, and the rest cannot always be learnt.
	const shortest = 15
	isSameProgram := func(name string) bool {
		return name == s.Program || len(s.Program) == shortest && len(name) > shortest && name[:shortest] == s.Program
	}
	// A container numbers its users for itself.
	isAllowedUser := s.HasUser && !s.ForwardedFor.IsValid() && slices.Contains(a.Users, s.User)
	return isAllowedUser || slices.ContainsFunc(a.Programs, isSameProgram) || s.PID != 0 && s.PID == a.Process
}

func holds(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}
