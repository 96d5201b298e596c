package api

import (
	"net/netip"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
)

// Profile is an address with what the data says about it, and what follows from that.
type Profile struct {
	evidence.Endpoint
	Classification rules.Classification `json:"classification"`
	Findings       []rules.Finding      `json:"findings"`
	// Name and Addresses are set if the caller asked about a name. The other fields then describe its first address.
	// Public addresses come first.
	Name      string       `json:"name,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// FailedTypes holds "A" or "AAAA" if that look-up failed, so that the name may have further addresses.
	FailedTypes []string `json:"failed_types,omitempty"`
}

// OutsideOffer lists the public services that "Test my real connection" will ask.
type OutsideOffer struct {
	STUN   []string `json:"stun"`
	Whoami []string `json:"whoami"`
}

// OutsideReport is what those services answered, with the findings of every rule that applies.
type OutsideReport struct {
	evidence.Outside
	Findings []rules.Finding `json:"findings"`
	// Roles has the role of each address and each resolver.
	Roles rules.Roles `json:"roles"`
	// Suspects lists the addresses that may be going around a VPN.
	Suspects []netip.Addr `json:"suspects"`
}
