package ipdata

import (
	"net/netip"
	"slices"

	"dyetrace/internal/api/evidence"
)

// This file holds the few facts that no source publishes.

var builtIn = evidence.Source{Name: "dyetrace's own notes", Date: "2026-12-30"}

// warpRanges are where Cloudflare's users come out, as those users report it. Cloudflare publishes no list.
var warpRanges = []netip.Prefix{netip.MustParsePrefix("104.28.0.0/16"), netip.MustParsePrefix("2a09:bac0::/29")}

// mistakenForHosting connect homes and phones, although a source or their name says otherwise.
var mistakenForHosting = []uint32{
	29447, // Iliad in Italy, under Scaleway's name
	31242, // Play in Poland
}

func builtInListings(e evidence.Endpoint) []evidence.Listing {
	if slices.ContainsFunc(warpRanges, func(p netip.Prefix) bool { return p.Contains(e.Address) }) {
		return []evidence.Listing{{Kind: evidence.KindVPN, Answer: evidence.Listed, Source: builtIn, Operator: "Cloudflare WARP"}}
	}
	if e.Network.Network != nil && slices.Contains(mistakenForHosting, e.Network.ASN) {
		return []evidence.Listing{{Kind: evidence.KindISP, Answer: evidence.Listed, Source: builtIn, ByASN: true}}
	}
	return nil
}
