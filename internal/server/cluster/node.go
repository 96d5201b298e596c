// Package cluster lets several servers act as one site, through Valkey or Redis.
//
// A node notes what it sees in its own memory, and one loop copies what has changed to the
// store. Each such round is also the node's sign of life. Two rules keep a report from
// looking whole when it is not:
//
//   - A probe is answered only once it is in the store, or once the node has been out of
//     touch for so long that the others know.
//   - A visit that overlaps the silence of a node is marked as interrupted.
//
// Every key begins with the format's version and the domain, and expires within visit.Lifetime.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/visit"
)

const (
	// beatEvery is how often an idle node tells the store that it is alive, and reads what the other nodes have said.
	beatEvery = 250 * time.Millisecond
	// roundGap is the pause after a round. It lets a burst of probes share one round, which limits the load that a
	// flood puts on the store.
	roundGap = 5 * time.Millisecond
	// silentAfter is how long a node may go without a beat before the others treat it as silent.
	silentAfter = 2 * time.Second
	// giveUpAfter is how long a node goes without an answer before it treats the store as down. It must exceed
	// silentAfter, so that the other nodes have noticed by then.
	giveUpAfter = silentAfter + 2*beatEvery
	// missedFor is how long a silent node makes visits count as interrupted. Until health checks and resolvers turn
	// elsewhere, probes may still be sent to it.
	missedFor = 30 * time.Second

	callTimeout = 2 * time.Second
	maxCalls    = 256     // under way at once, besides the rounds; further ones wait
	maxWaiting  = 16_384  // answers that wait for a round
	maxBatch    = 1 << 20 // bytes in one command, roughly
	maxPieces   = 256     // of one visit
)

// notice is what a node tells the others about itself.
type notice struct {
	Hashes     []string            `json:"hashes,omitempty"`
	Challenges map[string][]string `json:"challenges,omitempty"`
	Losses     losses.Latest       `json:"losses,omitzero"`
}

// Node is one server's link to the others. It is safe for concurrent use.
type Node struct {
	address   Address
	client    valkey.Client
	prefix    string
	name      string
	hashes    func() ([]string, error)
	log       *slog.Logger
	missedFor time.Duration
	visitors  *proof.Addresses // may be nil
	losses    *losses.Log

	parts    visit.Parts
	sealer   atomic.Pointer[sealer] // nil until the store has first answered
	calls    *semaphore.Weighted
	wake     chan struct{}
	failures atomic.Int64

	// Used by the rounds alone.
	dropped  int
	lastBeat time.Time

	mu           sync.Mutex // guards the fields below
	answered     time.Time
	cause        error // of the last failed round
	outageLogged bool
	waiting      []func(error)
	others       []notice
	challenges   map[string][]string
	newProofs    []string
}

// Open tries the store once, and returns a node whether or not it answered. The function hashes returns the hashes
// of this node's pinned certificates. Its parts of visits take about budget bytes. Only Run closes the node, so Run must
// be called.
func Open(address Address, domain zone.Domain, budget int, hashes func() ([]string, error), log *slog.Logger) (*Node, error) {
	client, err := address.connect()
	if client == nil {
		return nil, address.redact(err)
	}
	n := &Node{
		address:    address,
		client:     client,
		prefix:     keyPrefix(domain),
		name:       rand.Text()[:12],
		hashes:     hashes,
		log:        log,
		missedFor:  missedFor,
		parts:      visit.NewParts(budget),
		losses:     new(losses.Log),
		calls:      semaphore.NewWeighted(maxCalls),
		wake:       make(chan struct{}, 1),
		challenges: map[string][]string{},
		cause:      address.redact(err),
	}
	if err == nil {
		n.round()
	}
	n.outageLogged = n.Err() != nil // the caller reports an outage at start-up
	return n, nil
}

func keyPrefix(domain zone.Domain) string { return "dyetrace:1:" + string(domain) + ":" }

// Err returns nil while the node is in touch with the store. Otherwise it returns the cause, for the operator to
// read.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.outOfTouch()
}

func (n *Node) outOfTouch() error {
	switch {
	case time.Since(n.answered) < giveUpAfter:
		return nil
	case n.cause != nil:
		return n.cause
	}
	return context.DeadlineExceeded
}

// Failures counts the commands that have failed.
func (n *Node) Failures() int64 { return n.failures.Load() }

// Size returns the number of visits of which this node holds a part, and the bytes that they count for.
func (n *Node) Size() (visits, bytes int) { return n.parts.Size() }

// Run keeps in touch until ctx ends, which should be after the listeners have closed.
func (n *Node) Run(ctx context.Context) {
	defer n.client.Close()
	var deadlineKeeper sync.WaitGroup
	defer deadlineKeeper.Wait()
	deadlineKeeper.Go(func() { n.failWaitersWhenDown(ctx) })
	for beat := time.Tick(beatEvery); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-beat:
		case <-n.wake:
		}
		if n.round() {
			time.Sleep(roundGap)
		} else if ctx.Err() == nil {
			time.Sleep(beatEvery)
		}
	}
	if n.Err() == nil && n.round() {
		// Everything has been sent, so the other nodes need not treat this one as silent.
		_, _ = n.exec(leaveScript, []string{n.prefix + "nodes"}, n.name)
	}
}

// failWaitersWhenDown fails the waiting answers once the store is out of touch, and logs each outage. It runs in
// its own goroutine, because a round may hang.
func (n *Node) failWaitersWhenDown(ctx context.Context) {
	for tick := time.Tick(beatEvery / 2); ctx.Err() == nil; <-tick {
		var failed []func(error)
		n.mu.Lock()
		cause := n.outOfTouch()
		if cause != nil {
			failed, n.waiting = n.waiting, nil
		}
		changed := n.outageLogged != (cause != nil)
		n.outageLogged = cause != nil
		n.mu.Unlock()
		for _, done := range failed {
			done(visit.ErrUnavailable)
		}
		if changed && cause != nil {
			n.log.Error("the store does not answer; the tests that need it are unavailable", "store", n.address.String(), "cause", cause)
		} else if changed {
			n.log.Info("the store answers", "store", n.address.String())
		}
	}
}

// Settle calls done once everything that this node has noted is in the store. It calls done with an error if the
// node loses touch first. If too many callers are waiting, it returns false and never calls done. The function
// done must not block.
func (n *Node) Settle(done func(error)) (taken bool) {
	n.mu.Lock()
	down, full := n.outOfTouch() != nil, len(n.waiting) >= maxWaiting
	if !down && !full {
		n.waiting = append(n.waiting, done)
	}
	n.mu.Unlock()
	if down {
		done(visit.ErrUnavailable)
	}
	n.requestRound()
	return down || !full
}

func (n *Node) requestRound() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Wait is Settle for a caller that may block.
func (n *Node) Wait() error {
	settled := make(chan error, 1)
	if !n.Settle(func(err error) { settled <- err }) {
		return visit.ErrUnavailable
	}
	return <-settled
}

// round sends what has changed, and reports whether the store took it all.
func (n *Node) round() bool {
	n.mu.Lock()
	served := n.waiting
	n.waiting = nil
	own := notice{Challenges: n.challenges, Losses: n.losses.Own()}
	own.Hashes, _ = n.hashes() // a node without them cannot serve WebTransport either
	encoded, _ := json.Marshal(own)
	n.mu.Unlock()

	err := n.send(string(encoded))

	n.mu.Lock()
	n.cause = n.address.redact(err)
	if err == nil {
		n.answered = time.Now()
	} else {
		// These callers wait for the next round.
		n.waiting = append(served, n.waiting...)
		served = nil
	}
	n.mu.Unlock()
	for _, done := range served {
		done(nil)
	}
	return err == nil
}

func (n *Node) send(own string) error {
	changes, dropped := n.parts.Unsent()
	for len(changes) > 0 {
		var keys []string
		args := []string{strconv.Itoa(maxPieces), visit.Overflow()}
		size := 0
		for len(keys) < len(changes) && size < maxBatch {
			change := changes[len(keys)]
			pieces := change.Pieces()
			keys = append(keys, n.visitKey(change.Key))
			args = append(args, strconv.Itoa(len(pieces)))
			for name, piece := range pieces {
				args = append(args, name, piece)
				size += len(piece)
			}
		}
		if _, err := n.exec(writeScript, keys, args...); err != nil {
			return err
		}
		n.parts.Sent(changes[:len(keys)])
		changes = changes[len(keys):]
	}
	// A busy node need not beat in every round. The limit is half of beatEvery, because an idle node's ticks may come
	// a little early.
	if time.Since(n.lastBeat) < beatEvery/2 && dropped == n.dropped {
		return nil
	}
	return n.beat(own, dropped)
}

// beat tells the store that this node has sent everything so far, and reads the notices of the other nodes.
func (n *Node) beat(own string, dropped int) error {
	offer, held := rand.Text(), n.sealer.Load()
	if held != nil { // so that tokens outlast a restart of the store
		offer = held.secret
	}
	answer, err := n.exec(beatScript, []string{n.prefix + "nodes", n.prefix + "secret", n.prefix + "proofs"},
		n.name, own, offer, strconv.FormatBool(dropped != n.dropped), milliseconds(visit.Lifetime), milliseconds(silentAfter),
		n.takeProofs(), milliseconds(proofsKept), strconv.Itoa(maxProofs))
	if err != nil {
		return err
	}
	if len(answer) < 2 {
		return errors.New("the store's answer is too short")
	}
	secret, proofs, notices := answer[0], answer[1], answer[2:]
	n.learnProofs(proofs)
	n.dropped, n.lastBeat = dropped, time.Now()
	if held == nil || held.secret != secret {
		n.sealer.Store(newSealer(secret, held))
	}
	others := make([]notice, len(notices))
	for i := range others {
		_ = json.Unmarshal([]byte(notices[i]), &others[i]) // one that cannot be read offers nothing
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.others = others
	return nil
}

// exec runs a script. Each returns a list of strings.
func (n *Node) exec(script *valkey.Lua, keys []string, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	answer, err := script.Exec(ctx, n.client, keys, args).AsStrSlice()
	if err != nil {
		n.failures.Add(1)
	}
	return answer, err
}

// call runs a script on behalf of a request. It fails at once if the store is known to be down. While too many calls
// are under way it waits, and the cap on requests bounds how many do.
func (n *Node) call(script *valkey.Lua, keys []string, args ...string) ([]string, error) {
	turn, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if n.Err() != nil || n.calls.Acquire(turn, 1) != nil {
		return nil, visit.ErrUnavailable
	}
	defer n.calls.Release(1)
	answer, err := n.exec(script, keys, args...)
	if err != nil {
		n.log.Debug("a command to the store failed", "cause", n.address.redact(err))
		return nil, visit.ErrUnavailable
	}
	return answer, nil
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
