package inspect

import (
	"container/list"
	"net/netip"
	"time"

	"dyetrace/internal/fingerprint/quic"
)

const (
	// Beyond these, the packet whose fragments have waited longest is given up.
	maxSplitPackets, maxFragmentBytes = 4096, 8 << 20
	// fragmentPatience is Linux's own. After it, a sender may use the same id for another packet.
	fragmentPatience = 30 * time.Second
)

type fragmentKey struct {
	from, to netip.Addr
	id       uint32
	// protocol is 0 for IPv6, where only the first fragment has to name the right one.
	protocol byte
}

// splitPacket is a packet that arrives in fragments.
type splitPacket struct {
	pieces
	key        fragmentKey
	protocol   byte
	firstFrame int
	firstSeen  time.Time
	bytes      int
	// mayHoldHello is false for what is known to have none, such as a large DNS answer or ping.
	mayHoldHello bool
	// wasJoined is set once it has been whole. A capture on several interfaces then shows its fragments again.
	wasJoined bool
}

// fragmentTable joins the fragments of IPv4 and IPv6 in bounded memory.
type fragmentTable struct {
	packets map[fragmentKey]*splitPacket
	order   *list.List // of *splitPacket, oldest first
	bytes   int
	// lost is told the first frame of each packet that may have held a hello, and never became whole.
	lost func(frame int)
}

func newFragmentTable(lost func(frame int)) fragmentTable {
	return fragmentTable{packets: map[fragmentKey]*splitPacket{}, order: list.New(), lost: lost}
}

// add returns the whole packet, if this fragment was the last one missing.
func (t *fragmentTable) add(seen sighting, fragment packet) (whole packet, isWhole bool) {
	t.makeRoom(seen.time)
	split := t.find(seen, fragment)
	if fragment.fragmentOffset == 0 {
		split.protocol = fragment.protocol
	}
	if !fragment.hasMoreFragments {
		split.size = fragment.fragmentOffset + len(fragment.body)
	}
	split.mayHoldHello = split.mayHoldHello || mayHoldHello(fragment)
	kept := split.add(fragment.fragmentOffset, fragment.body)
	split.bytes += kept
	t.bytes += kept

	body := split.joined()
	if body == nil {
		return packet{}, false
	}
	t.bytes -= split.bytes
	split.pieces, split.bytes, split.wasJoined = pieces{}, 0, true
	whole = packet{from: fragment.from, to: fragment.to, protocol: split.protocol, body: body}
	whole.skipExtensions()
	return whole, !whole.isFragment()
}

func (t *fragmentTable) find(seen sighting, fragment packet) *splitPacket {
	k := fragmentKey{from: fragment.from, to: fragment.to, id: fragment.fragmentID}
	if fragment.from.Is4() {
		k.protocol = fragment.protocol
	}
	if t.packets[k] == nil {
		t.packets[k] = &splitPacket{key: k, firstFrame: seen.frame, firstSeen: seen.time}
		t.order.PushBack(t.packets[k])
	}
	return t.packets[k]
}

func (t *fragmentTable) makeRoom(now time.Time) {
	for t.order.Len() > 0 {
		oldest := t.order.Front().Value.(*splitPacket)
		if t.order.Len() < maxSplitPackets && t.bytes <= maxFragmentBytes && now.Sub(oldest.firstSeen) <= fragmentPatience {
			return
		}
		t.giveUpOldest()
	}
}

func (t *fragmentTable) giveUpAll() {
	for t.order.Len() > 0 {
		t.giveUpOldest()
	}
}

func (t *fragmentTable) giveUpOldest() {
	split := t.order.Remove(t.order.Front()).(*splitPacket)
	delete(t.packets, split.key)
	t.bytes -= split.bytes
	if split.mayHoldHello && !split.wasJoined {
		t.lost(split.firstFrame)
	}
}

// mayHoldHello judges a datagram by its first fragment, which alone has the ports.
func mayHoldHello(fragment packet) bool {
	if fragment.protocol != protocolUDP {
		return mayCarryFingerprint(fragment.protocol)
	}
	s, hasPorts := fragment.segment()
	if fragment.fragmentOffset > 0 || !hasPorts {
		return false
	}
	_, isTunnel := tunnelAt(s)
	return isTunnel || quic.StartsInitial(s.payload) || findDTLSHello(s.payload) >= 0 || findHello(s.payload) >= 0
}
