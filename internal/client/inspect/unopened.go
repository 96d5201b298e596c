package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"dyetrace/internal/capture"
)

// Unopened counts what may hold a client's fingerprints, and could not be read.
type Unopened struct {
	Kind string `json:"kind"`
	// What names it for people, in the plural.
	What       string `json:"what"`
	Count      int    `json:"count"`
	FirstFrame int    `json:"first_frame"`
}

// String is a warning.
func (u Unopened) String() string {
	return fmt.Sprintf("could not open %s: %d, first at frame %d", u.What, u.Count, u.FirstFrame)
}

// obstacle is the reason why something was not opened. Its zero value is none.
type obstacle struct{ kind, what string }

var (
	fragments       = obstacle{"fragment", "packets of which IP fragments are missing"}
	deepTunnels     = obstacle{"tunnel", fmt.Sprintf("packets inside more than %d tunnels", maxNesting)}
	otherQUIC       = obstacle{"quic_version", "QUIC packets of unknown versions"}
	embeddedHellos  = obstacle{"embedded_hello", "hellos inside another protocol"}
	sealedInitials  = obstacle{"broken_hello", "QUIC Initials that cannot be decrypted"}
	unreadableHello = obstacle{"broken_hello", "hellos that are incomplete or malformed"}
)

func encryptedTunnel(name string) obstacle {
	return obstacle{"encrypted_tunnel", "packets in an encrypted tunnel (" + name + ")"}
}

func unknownLink(link int) obstacle {
	return obstacle{"link_type", fmt.Sprintf("frames of link type %d", link)}
}

func (in *inspector) count(o obstacle, frame int) {
	if o == (obstacle{}) {
		return
	}
	u, known := in.unopened[o]
	if !known {
		u = Unopened{Kind: o.kind, What: o.what, FirstFrame: frame}
	}
	u.Count++
	u.FirstFrame = min(u.FirstFrame, frame)
	in.unopened[o] = u
}

// Summary describes a capture, as far as it was read.
type Summary struct {
	capture.Totals
	// Unopened is in the order of first sight, and never nil.
	Unopened []Unopened
}

func (in *inspector) summary(totals capture.Totals) Summary {
	unopened := slices.AppendSeq([]Unopened{}, maps.Values(in.unopened))
	slices.SortFunc(unopened, func(a, b Unopened) int { return cmp.Or(a.FirstFrame-b.FirstFrame, cmp.Compare(a.What, b.What)) })
	return Summary{totals, unopened}
}
