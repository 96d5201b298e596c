package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dyetrace/internal/server/visit"
)

// Hashes returns the hashes of every live node's pinned certificates, since a WebTransport session may reach any
// node. The private keys never leave the node that made them.
func (n *Node) Hashes() ([]string, error) {
	hashes, err := n.hashes()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, other := range n.others {
		hashes = append(hashes, other.Hashes...)
	}
	return hashes, err
}

// Nodes counts those that were live at the last beat, this one included.
func (n *Node) Nodes() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return 1 + len(n.others)
}

// Challenges lets every node answer the ACME challenges of every other. The challenges travel with the beats, so
// answering a query needs no call to the store.
type Challenges struct{ Node *Node }

// Add returns once every node that is in touch has the value.
func (c Challenges) Add(ctx context.Context, name, value string) error {
	n := c.Node
	n.mu.Lock()
	n.challenges[name] = append(n.challenges[name], value)
	n.mu.Unlock()
	var err error
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(giveUpAfter + 2*beatEvery):
		err = n.Err()
	}
	if err != nil {
		_ = c.Remove(ctx, name, value)
		return fmt.Errorf("share the challenge through the store: %w", err)
	}
	return nil
}

// Remove takes effect on the other nodes with the next beats.
func (c Challenges) Remove(_ context.Context, name, value string) error {
	n := c.Node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.challenges[name] = slices.DeleteFunc(n.challenges[name], func(held string) bool { return held == value })
	if len(n.challenges[name]) == 0 {
		delete(n.challenges, name)
	}
	return nil
}

// Values returns the answers under a name. It fails while the node is out of touch, so that the authority asks
// another node.
func (c Challenges) Values(name string) ([]string, error) {
	n := c.Node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.outOfTouch() != nil {
		return nil, visit.ErrUnavailable
	}
	values := slices.Clone(n.challenges[name])
	for _, other := range n.others {
		values = append(values, other.Challenges[name]...)
	}
	return values, nil
}
