// Package blocklist asks DNS blocklists about an address (RFC 5782). A list that
// cannot be shown to work says nothing, whatever it answers.
package blocklist

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// The statuses.
const (
	Listed    = "listed"
	Policy    = "policy"
	Clean     = "clean"
	Unchecked = "unchecked"
)

const (
	timeout = 3 * time.Second
	// noteTimeout is for a listing's TXT record, which is only a courtesy.
	noteTimeout = time.Second
	longestNote = 300

	cacheFor = time.Hour
	// maxCached entries take a few megabytes. Beyond that, answers are not kept.
	maxCached = 20_000
)

// Every list must hold the first of these, and must not hold the second (section 5).
var testListed, testClean = netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.1")

// testListed6 is the entry that a list of IPv6 addresses must hold.
var testListed6 = netip.MustParseAddr("::ffff:7f00:2")

// Reputation is what every list said.
type Reputation struct {
	Address netip.Addr `json:"address"`
	// Name is the host name that was asked about, if any.
	Name  string    `json:"name,omitempty"`
	Lists []Listing `json:"lists"`
}

// Listing is what one said.
type Listing struct {
	// Zone lacks whatever may be a key.
	Zone   string `json:"zone"`
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
	// Answers are as they came.
	Answers   []netip.Addr `json:"answers"`
	Note      string       `json:"note,omitempty"` // the list's own text
	CheckedAt time.Time    `json:"checked_at"`
}

type question struct {
	list *list
	addr netip.Addr
}

// Checker is safe for concurrent use.
type Checker struct {
	lists    []*list
	resolver *net.Resolver

	mu    sync.Mutex // guards cache
	cache map[question]Listing
}

// New returns a checker that asks through the resolver.
func New(zones []string, resolver *net.Resolver) *Checker {
	c := &Checker{resolver: resolver, cache: map[question]Listing{}}
	uses := map[string]int{}
	for _, zone := range zones {
		l := newList(zone)
		uses[l.name]++
		if uses[l.name] > 1 {
			l.name = fmt.Sprintf("%s (%d)", l.name, uses[l.name])
		}
		c.lists = append(c.lists, l)
	}
	return c
}

// Names returns the zones as visitors may see them, without keys.
func (c *Checker) Names() []string {
	var names []string
	for _, l := range c.lists {
		names = append(names, l.name)
	}
	return names
}

// Check asks all lists at once about an address.
func (c *Checker) Check(ctx context.Context, addr netip.Addr) Reputation {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report := Reputation{Address: addr, Lists: make([]Listing, len(c.lists))}
	var group sync.WaitGroup
	for i, l := range c.lists {
		group.Go(func() { report.Lists[i] = c.cached(ctx, question{l, addr}) })
	}
	group.Wait()
	return report
}

// cached keeps no failure, so that the next check tries again.
func (c *Checker) cached(ctx context.Context, q question) Listing {
	c.mu.Lock()
	listing, kept := c.cache[q]
	c.mu.Unlock()
	if kept {
		return listing
	}
	listing = c.check(ctx, q)
	c.mu.Lock()
	defer c.mu.Unlock()
	_, kept = c.cache[q]
	if !kept && listing.Status != Unchecked && len(c.cache) < maxCached {
		c.cache[q] = listing
		time.AfterFunc(cacheFor, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.cache, q)
		})
	}
	return listing
}

// reply has no answers and no failure if there is no such record.
type reply struct {
	answers []netip.Addr
	failure string
}

// ask looks one name up. It hides the resolver's errors, because those repeat the name, which may hold the list's
// key.
func (c *Checker) ask(ctx context.Context, q question) (r reply) {
	answers, err := c.resolver.LookupNetIP(ctx, "ip4", q.list.queryName(q.addr))
	r.answers = []netip.Addr{}
	for _, answer := range answers {
		r.answers = append(r.answers, answer.Unmap())
	}
	slices.SortFunc(r.answers, netip.Addr.Compare)
	failure, _ := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil || failure != nil && failure.IsNotFound:
	case failure != nil && failure.IsTimeout || ctx.Err() != nil:
		r.failure = "No answer came in three seconds."
	default:
		r.failure = "The query failed or was refused."
	}
	return r
}

// check asks one list, and tests the list's health at the same time. A list that has begun to refuse this resolver
// may do so with the same answer that means "not listed".
func (c *Checker) check(ctx context.Context, q question) Listing {
	l := Listing{Zone: q.list.name, Status: Unchecked, Answers: []netip.Addr{}, CheckedAt: time.Now().UTC().Truncate(time.Second)}
	holdsIPv6, isKnown := q.list.knownToHoldIPv6()
	if q.addr.Is6() && isKnown && !holdsIPv6 {
		l.Reason = "The list holds no IPv6 addresses."
		return l
	}
	var asked, listed, clean reply
	var group sync.WaitGroup
	if q.addr.Is6() && !isKnown {
		group.Go(func() {
			holdsIPv6 = slices.ContainsFunc(c.ask(ctx, question{q.list, testListed6}).answers, listings.Contains)
		})
	}
	group.Go(func() { listed = c.ask(ctx, question{q.list, q.list.testEntry()}) })
	group.Go(func() { clean = c.ask(ctx, question{q.list, testClean}) })
	asked = c.ask(ctx, q)
	group.Wait()

	l.Status = Clean
	l.Answers = asked.answers
	gravity := []string{Clean, Policy, Listed, Unchecked}
	for _, answer := range asked.answers {
		status, meaning := q.list.read(answer)
		if l.Reason == "" || slices.Index(gravity, status) > slices.Index(gravity, l.Status) {
			l.Status, l.Reason = status, meaning
		}
	}
	problem := health(listed, clean)
	switch {
	case asked.failure != "":
		l.Status, l.Reason = Unchecked, asked.failure
	case l.Status != Unchecked && problem != "":
		l.Status, l.Reason = Unchecked, problem
	case l.Status == Clean && q.addr.Is6() && !holdsIPv6:
		l.Status, l.Reason = Unchecked, "The list lacks the test entry for IPv6, so it probably holds no such addresses."
	case l.Status == Listed || l.Status == Policy:
		ctx, cancel := context.WithTimeout(ctx, noteTimeout)
		defer cancel()
		notes, _ := c.resolver.LookupTXT(ctx, q.list.queryName(q.addr))
		l.Note = q.list.withoutKey(strings.Join(notes, " "))
		l.Note = strings.Clone(strings.ToValidUTF8(l.Note[:min(len(l.Note), longestNote)], ""))
	}
	return l
}

// health says what is wrong with a list. Its test entry may have any code of its own, even 127.0.0.1.
func health(listed, clean reply) (problem string) {
	switch {
	case listed.failure+clean.failure != "":
		return "The list's test entries could not be checked, so its answer may mean nothing."
	case slices.ContainsFunc(listed.answers, refusals.Contains):
		return "The list refused the query for its test entry."
	case len(clean.answers) > 0:
		return "The list answers for an address that no list may hold. Its domain may have lapsed, or a resolver rewrites it."
	case !slices.ContainsFunc(listed.answers, listings.Contains):
		return "The list lacks its own test entry. It may have been emptied, or may be turning this server's resolver away."
	}
	return ""
}
