package cluster_test

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/certs"
	"dyetrace/internal/server/cluster"
	"dyetrace/internal/server/cluster/clustertest"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/visit"
)

var visitor = netip.MustParseAddr("198.51.100.7")

func source(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, byte(i >> 8), byte(i)}) }

func query(i int) evidence.Query {
	return evidence.Query{Source: source(i), Probe: "1", Type: "A", Transport: "udp"}
}

func connection(i int) (c evidence.Connection) {
	c.IP.Address = source(i)
	return c
}

func startNode(t *testing.T, address cluster.Address, changes ...func(*cluster.Node)) (n *cluster.Node, stop func()) {
	t.Helper()
	n, err := cluster.Open(address, "leak.example", visit.DefaultBudget, new(certs.Pinned).Hashes, slog.New(slog.DiscardHandler))
	expect.NoError(t, err)
	for _, change := range changes {
		change(n)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return n, stop
}

func twoNodes(t *testing.T) (store *clustertest.Store, a, b *cluster.Node) {
	t.Parallel()
	store = clustertest.Start(t)
	a, _ = startNode(t, store.Address())
	b, _ = startNode(t, store.Address())
	return store, a, b
}

func start(t *testing.T, n *cluster.Node) visit.Ticket {
	t.Helper()
	ticket, err := n.Start(visitor, false)
	expect.NoError(t, err)
	return ticket
}

func read(t *testing.T, n *cluster.Node, ticket visit.Ticket) evidence.Visit {
	t.Helper()
	seen, err := n.Read(ticket.ID)
	expect.NoError(t, err)
	return seen
}

// The store in memory gets the same observations, and is the reference.
func TestNodesAtOnceLoseNothing(t *testing.T) {
	store, a, b := twoNodes(t)
	memory := visit.NewStore(visit.DefaultBudget)
	ticket, reference := start(t, a), memory.Create()
	memory.AddHTTP(reference.ID, visitor)
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			n := []*cluster.Node{a, b}[worker%2]
			for i := range 120 {
				q := query(i)
				q.Probe, q.Type, q.EDNS = strconv.Itoa(worker), []string{"A", "AAAA", "HTTPS"}[worker%3], worker == 3
				q.Transport, q.ClientSubnet = []string{"udp", "tcp"}[worker%2], netip.PrefixFrom(source(worker%4<<8), 24)
				q.Habits = evidence.Habits{
					EDNSSize: 1232 + worker, MixedCase: worker == 0, LowerCase: worker == 1, ShortenedName: worker == 2, WholeName: worker == 3,
				}
				n.AddQuery(ticket.DNSToken, q)
				memory.AddQuery(reference.DNSToken, q)
				n.AddSTUN(ticket.STUNToken, source(i%16))
				memory.AddSTUN(reference.STUNToken, source(i%16))
				expect.Equal(t, "noting", n.Note(ticket.ID, connection(i%15), i%2 == 0), memory.Note(reference.ID, connection(i%15), i%2 == 0))
			}
		})
	}
	group.Wait()
	want, _ := memory.Get(reference.ID)
	expect.Equal(t, "at one node", facts(read(t, a, ticket)), facts(want))
	expect.Equal(t, "at the other", facts(read(t, b, ticket)), facts(want))
	expect.Equal(t, "truncated", read(t, a, ticket).Truncated, false)
	expect.Equal(t, "the first address", read(t, b, ticket).HTTP[0].Address, visitor)

	for key := range strings.Lines(store.Ask("KEYS", "*")) {
		if left, _ := strconv.Atoi(store.Ask("TTL", strings.TrimSpace(key))); left <= 0 || left > 600 {
			t.Errorf("%s expires in %d s", key, left)
		}
	}
}

// facts leaves out order.
func facts(v evidence.Visit) (all []string) {
	for _, e := range v.HTTP {
		all = append(all, "http "+e.Address.String())
	}
	for _, e := range v.STUN {
		all = append(all, "stun "+e.Address.String())
	}
	for _, c := range v.QUIC {
		all = append(all, "quic "+c.IP.Address.String())
	}
	for _, r := range v.Resolvers {
		all = append(all,
			fmt.Sprint(r.Address, r.Queries, r.QueryTypes, r.EDNS, slices.Sorted(slices.Values(r.Probes)), len(r.Transports), len(r.ClientSubnets)),
			fmt.Sprint(r.Address, r.Habits))
	}
	slices.Sort(all)
	return append(all, fmt.Sprint(v.DNSProbesSeen, v.Truncated))
}

func TestBoundsHoldOverAllNodes(t *testing.T) {
	_, a, b := twoNodes(t)
	ticket := start(t, a)
	for i := range 200 {
		n := []*cluster.Node{a, b}[i%2]
		n.AddQuery(ticket.DNSToken, query(i))
		n.AddSTUN(ticket.STUNToken, source(i%20))
	}
	expect.NoError(t, a.Wait())
	expect.NoError(t, b.Wait())
	seen := read(t, a, ticket)
	expect.Equal(t, "kept", []any{len(seen.Resolvers), len(seen.STUN), seen.Truncated, seen.Interrupted}, []any{128, 16, true, false})
}

func TestFloodsCostTheStoreLittle(t *testing.T) {
	store, a, b := twoNodes(t)
	ticket := start(t, a)
	const calls = "cmdstat_evalsha:calls="
	before, started := store.Figure(calls), time.Now()
	for range 20_000 {
		token := strings.ToLower(rand.Text())
		if _, err := b.Read(token); b.AddQuery(token, query(1)) || b.AddSTUN(token, visitor) || err == nil {
			t.Fatalf("%s was taken", token)
		}
		_, _ = cluster.Challenges{Node: b}.Values("_acme-challenge.leak.example")
		cluster.JudgePages{Node: b}.Deliver(token, connection(1))
		b.AddQuery(ticket.DNSToken, query(1))
		b.Settle(func(error) {})
	}
	expect.Eventually(t, "the flood is stored", func() bool { return b.Wait() == nil })
	// One command in each round of 5 ms, and each node's beats.
	if got, most := store.Figure(calls)-before, 10+int(220*time.Since(started).Seconds()); got > most {
		t.Errorf("%d commands, and at most %d were expected", got, most)
	}
	expect.Equal(t, "queries", read(t, a, ticket).Resolvers[0].Queries, 20_000)
}

func TestATokenServesOnePurpose(t *testing.T) {
	_, a, b := twoNodes(t)
	ticket := start(t, a)
	for _, id := range []string{ticket.DNSToken, ticket.STUNToken, a.ExpiredID(), strings.ToUpper(ticket.ID), ""} {
		_, err := b.Read(id)
		expect.Equal(t, "reading "+id, err, visit.ErrNoVisit)
	}
	expect.Equal(t, "adding", b.AddQuery(ticket.STUNToken, query(1)) || b.AddSTUN(ticket.ID, visitor), false)
}

func TestANodeThatIsCutOffIsMissed(t *testing.T) {
	t.Parallel()
	store := clustertest.Start(t)
	link, hold := store.Link()
	a, _ := startNode(t, store.Address(), func(n *cluster.Node) { n.SetMissedFor(6 * time.Second) })
	b, stop := startNode(t, link)
	ticket := start(t, a)
	expect.Equal(t, "interrupted at first", read(t, a, ticket).Interrupted, false)

	hold.Lock()
	release := sync.OnceFunc(hold.Unlock)
	defer release()
	b.AddQuery(ticket.DNSToken, query(1))
	expect.Equal(t, "waiting", b.Wait(), visit.ErrUnavailable)
	seen := read(t, a, ticket)
	expect.Equal(t, "as soon as the node gives up", []any{len(seen.Resolvers), seen.Interrupted, seen.Truncated}, []any{0, true, true})
	_, err := b.Read(ticket.ID)
	expect.Equal(t, "reading there", err, visit.ErrUnavailable)
	expect.Eventually(t, "new visits are whole", func() bool { return !read(t, a, start(t, a)).Interrupted })
	expect.Equal(t, "the old one is still interrupted", read(t, a, ticket).Interrupted, true)

	release()
	expect.Eventually(t, "the node is back", func() bool { return !read(t, a, ticket).Interrupted })
	expect.Equal(t, "what it saw meanwhile", len(read(t, a, ticket).Resolvers), 1)

	expect.Eventually(t, "it knows", func() bool { return b.Err() == nil })
	b.AddQuery(ticket.DNSToken, query(2))
	stop()
	expect.Equal(t, "after a clean stop", len(read(t, a, ticket).Resolvers), 2)
	expect.Equal(t, "nodes on the list", store.Ask("HLEN", "dyetrace:1:leak.example:nodes"), "1")
}

func TestANodeWithoutRoomSaysSo(t *testing.T) {
	t.Parallel()
	store := clustertest.Start(t)
	a, _ := startNode(t, store.Address())
	b, _ := startNode(t, store.Address(), func(n *cluster.Node) { n.SetBudget(1500) })
	ticket := start(t, a)
	b.AddQuery(ticket.DNSToken, query(1))
	expect.NoError(t, b.Wait())
	expect.Equal(t, "interrupted", read(t, a, ticket).Interrupted, true)
	expect.Eventually(t, "new visits are whole", func() bool { return !read(t, a, start(t, a)).Interrupted })
}

func TestTheStoreDiesAndReturns(t *testing.T) {
	store, a, b := twoNodes(t)
	ticket := start(t, a)
	store.Kill()
	_, startErr := a.Start(visitor, false)
	_, readErr := a.Read(ticket.ID)
	late, _ := startNode(t, store.Address())
	_, lateErr := late.Read(ticket.ID)
	for _, err := range []error{startErr, readErr, lateErr, b.Note(ticket.ID, connection(1), false)} {
		expect.Equal(t, "without the store", err, visit.ErrUnavailable)
	}
	store.Restart()
	expect.Eventually(t, "all are back", func() bool { return a.Err() == nil && b.Err() == nil && late.Err() == nil && a.Nodes() == 3 })
	_, err := b.Read(ticket.ID)
	expect.Equal(t, "the old visit", err, visit.ErrLost)
	ticket = start(t, late)
	expect.NoError(t, b.Note(ticket.ID, connection(1), false))
	expect.Equal(t, "a new one", len(read(t, a, ticket).HTTP), 2)
}

func TestLimitsAreShared(t *testing.T) {
	store, a, b := twoNodes(t)
	var limiters []*ratelimit.Limiter
	for _, n := range []*cluster.Node{a, b} {
		limiter := ratelimit.New(ratelimit.Policy{Every: time.Minute, Burst: 4, Bits4: 32})
		n.Share("visits", limiter)
		limiters = append(limiters, limiter)
	}
	for i := range 5 {
		expect.Equal(t, fmt.Sprint("request ", i), limiters[i%2].Allow(visitor), i < 4)
	}
	expect.Lacks(t, "keys", store.Ask("KEYS", "*"), "198.51")
	left, _ := strconv.Atoi(store.Ask("TTL", store.Ask("KEYS", "*limit*")))
	expect.Equal(t, "it expires once it is full again", left > 200 && left <= 240, true)
	store.Kill()
	for i := range 3 {
		expect.Equal(t, "counting alone", limiters[1].Allow(visitor), i < 2)
	}
}

func TestNodesShareProofsAndLosses(t *testing.T) {
	t.Parallel()
	store := clustertest.Start(t)
	provenOnA, provenOnB := proof.NewAddresses(), proof.NewAddresses()
	var lostOnA, lostOnB losses.Log
	startNode(t, store.Address(), func(n *cluster.Node) { n.ShareCrowd(provenOnA, &lostOnA) })
	startNode(t, store.Address(), func(n *cluster.Node) { n.ShareCrowd(provenOnB, &lostOnB) })
	began := time.Now()
	provenOnA.Add(visitor)
	lostOnA.Note(visitor)
	expect.Eventually(t, "the other node knows", func() bool { return provenOnB.Has(visitor) && lostOnB.Since(4, began) })
	expect.Equal(t, "and nothing more", []bool{provenOnB.Has(source(1)), lostOnB.Since(6, began)}, []bool{false, false})
	expect.Eventually(t, "the store forgets the address", func() bool { return !strings.Contains(store.Ask("KEYS", "*"), "proofs") })
}

func TestNodesLearnOfEachOther(t *testing.T) {
	_, a, b := twoNodes(t)
	const name = "_acme-challenge.leak.example"
	values := func() []string {
		values, err := cluster.Challenges{Node: b}.Values(name)
		expect.NoError(t, err)
		return values
	}
	expect.NoError(t, cluster.Challenges{Node: a}.Add(t.Context(), name, "proof"))
	expect.Equal(t, "the challenge", values(), []string{"proof"})
	expect.NoError(t, cluster.Challenges{Node: a}.Remove(t.Context(), name, "proof"))
	expect.Eventually(t, "it is gone", func() bool { return len(values()) == 0 })

	ofA, _ := a.Hashes()
	ofB, _ := b.Hashes()
	expect.Equal(t, "pinned certificates", ofA, slices.Concat(ofB[2:], ofB[:2]))
	expect.Equal(t, "how many", len(ofA), 4)

	token, answer := cluster.JudgePages{Node: a}.Expect()
	for i, first := range []bool{true, false} {
		page, known := cluster.JudgePages{Node: b}.Deliver(token, connection(i))
		expect.Equal(t, "the judge page", []any{page, known}, []any{answer, first})
	}
	carried, err := cluster.JudgePages{Node: a}.Collect(token)
	expect.NoError(t, err)
	expect.Equal(t, "the proxy's request", carried.IP.Address, source(0))
}

func TestTLSAndPasswords(t *testing.T) {
	t.Parallel()
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(t.TempDir(), "127.0.0.1")
	expect.NoError(t, err)
	store := clustertest.Start(t, "--port", "0", "--tls-port", "PORT", "--tls-cert-file", files.Certificate, "--tls-key-file", files.Key,
		"--tls-auth-clients", "no", "--user", "site", "on", ">p@ss/word", "~dyetrace:*", "+@all")
	pem, err := os.ReadFile(files.Authority)
	expect.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	for _, c := range []struct {
		login string
		roots *x509.CertPool
		want  string
	}{
		{":store-secret", roots, ""}, {"store-secret", roots, ""}, {"site:p%40ss%2Fword", roots, ""},
		{":wrong-secret", roots, "WRONGPASS"}, {":store-secret", nil, "certificate"},
	} {
		address, err := cluster.ParseAddress("rediss://" + c.login + "@127.0.0.1:" + store.Port + "/2")
		expect.NoError(t, err)
		address.Roots = c.roots
		n, stop := startNode(t, address)
		if c.want == "" {
			read(t, n, start(t, n))
		} else {
			// On a busy machine, the first attempt may time out before it meets the refusal.
			expect.Eventually(t, "the node reports "+c.want, func() bool { return strings.Contains(fmt.Sprint(n.Err()), c.want) })
		}
		expect.Lacks(t, "what is shown", fmt.Sprintf("%v %#v %v", address, address, n.Err()), "-secret", "word@", "/word")
		stop()
	}
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"valkey://store":                  "valkey://store:6379",
		"REDIS://me:hunter2@[::1]:7000/":  "redis://[::1]:7000",
		"valkeys://:hunter2@store/10":     "valkeys://store:6379/10",
		"postgres://me:hunter2@store":     "not memory",
		"valkey://:hunter2/x@store":       "percent-encoded",
		"valkey://me:12/hunter2@store":    "percent-encoded",
		"valkey://:hunter2%@store":        "percent-encoded",
		"valkey://store?password=hunter2": "no options",
		"valkey://:hunter2@":              "no host",
		"valkey://:hunter2@::1":           "square brackets",
		"valkey://store:70000":            "65535",
		"valkey://store/hunter2":          "database",
	} {
		address, err := cluster.ParseAddress(text)
		expect.Contains(t, text, fmt.Sprint(address, err), want)
		expect.Lacks(t, text, fmt.Sprint(address, err), "hunter2")
	}
}
