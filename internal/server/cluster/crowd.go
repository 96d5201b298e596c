package cluster

import (
	"net/netip"
	"strings"

	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
)

const (
	// proofsKept is how long the store keeps a proven address. Every node that is in touch has read it by then.
	proofsKept = silentAfter
	// maxProofs bounds the addresses that one beat sends or reads.
	maxProofs = 2048
)

// ShareCrowd has the nodes tell each other which addresses are proven, and when they last dropped a probe. A visitor's
// requests may reach one node while their datagrams reach another. It must be called before Run, and visitors may be nil.
func (n *Node) ShareCrowd(visitors *proof.Addresses, lost *losses.Log) {
	n.visitors, n.losses = visitors, lost
	if visitors != nil {
		visitors.Shared = n.queueProof
	}
	lost.Others = n.othersLosses
}

func (n *Node) queueProof(addr netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.newProofs) < maxProofs {
		n.newProofs = append(n.newProofs, addr.String())
	}
}

// takeProofs returns the addresses that this node has yet to tell of, with spaces between.
func (n *Node) takeProofs() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	proofs := strings.Join(n.newProofs, " ")
	n.newProofs = nil
	return proofs
}

func (n *Node) learnProofs(proofs string) {
	for text := range strings.FieldsSeq(proofs) {
		addr, err := netip.ParseAddr(text)
		if err == nil && n.visitors != nil {
			n.visitors.Learn(addr)
		}
	}
}

func (n *Node) othersLosses() (all []losses.Latest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, other := range n.others {
		all = append(all, other.Losses)
	}
	return all
}
