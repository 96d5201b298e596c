package inspect

import (
	"bytes"
	"cmp"
	"slices"
)

// maxPieces is enough for the largest IP packet on the narrowest link that IPv4 allows for.
const maxPieces = 128

// pieces joins a message whose parts come in any order, and perhaps more than once. Where parts overlap, the one that starts first wins.
type pieces struct {
	parts []part // in order
	// size is the whole message's, or 0 until that is known.
	size int
}

type part struct {
	offset int
	data   []byte
}

// add returns how many bytes it kept.
func (p *pieces) add(offset int, data []byte) (kept int) {
	at, isKnown := slices.BinarySearchFunc(p.parts, offset, func(known part, offset int) int { return cmp.Compare(known.offset, offset) })
	switch {
	case isKnown && len(data) > len(p.parts[at].data):
		kept = len(data) - len(p.parts[at].data)
		p.parts[at].data = bytes.Clone(data)
	case !isKnown && len(p.parts) < maxPieces:
		kept = len(data)
		p.parts = slices.Insert(p.parts, at, part{offset, bytes.Clone(data)})
	}
	return kept
}

// joined returns nil until the message is whole.
func (p *pieces) joined() []byte {
	covered := 0
	for _, part := range p.parts {
		if part.offset <= covered {
			covered = max(covered, part.offset+len(part.data))
		}
	}
	if p.size == 0 || covered < p.size {
		return nil
	}
	message := make([]byte, p.size)
	for _, part := range slices.Backward(p.parts) {
		copy(message[min(part.offset, p.size):], part.data)
	}
	return message
}
