// Package hosts finds the addresses of a site that has no zone of its own, from the names and addresses that its operator gave.
// A name may move to another address at any time, so the caller asks again and again.
package hosts

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"dyetrace/internal/ipaddr"
)

// lookUpTimeout is past the 5 s after which a system asks its second resolver.
const lookUpTimeout = 6 * time.Second

// Family is how visitors reach the site over one IP version.
type Family struct {
	Version int
	Address netip.Addr
	// Name is one of the site's names that resolves to this version only. It is empty if there is none.
	Name string
	// Guessed is set if only this machine's own interface tells of the address, so that a firewall may well close it.
	Guessed bool
}

// Resolver is the part of net.Resolver that a Finder uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Finder is not safe for concurrent use.
type Finder struct {
	Hosts []string // names and addresses
	// Fixed addresses take the place of what the names resolve to.
	Fixed      []netip.Addr
	Resolver   Resolver
	Classifier ipaddr.Classifier
	// Own returns this machine's addresses, which serve for an IP version that no host has.
	Own func() []netip.Addr

	// answers holds the last answer to each question, so that a resolver's outage does not take an address away.
	answers map[question][]netip.Addr
}

type question struct {
	name    string
	version int
}

// Names returns the hosts that are not addresses.
func Names(hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		_, err := netip.ParseAddr(host)
		return err == nil
	})
}

// Addresses returns the hosts that are addresses.
func Addresses(hosts []string) (addresses []netip.Addr) {
	for _, host := range hosts {
		if address, err := netip.ParseAddr(host); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Find looks the names up, and returns each IP version in which the site has an address, IPv4 first.
func (f *Finder) Find(ctx context.Context) (families []Family) {
	f.lookUp(ctx)
	own := f.Own()
	for _, version := range []int{4, 6} {
		family := Family{Version: version, Name: f.nameOf(version)}
		family.Address, family.Guessed = f.addressOf(version, own)
		if family.Address.IsValid() {
			families = append(families, family)
		}
	}
	return families
}

// Resolved returns what a name last resolved to, public or not.
func (f *Finder) Resolved(name string) []netip.Addr {
	return slices.Concat(f.answers[question{name, 4}], f.answers[question{name, 6}])
}

func (f *Finder) lookUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	if f.answers == nil {
		f.answers = map[question][]netip.Addr{}
	}
	var mu sync.Mutex // guards f.answers
	var group sync.WaitGroup
	for _, name := range Names(f.Hosts) {
		for _, q := range []question{{name, 4}, {name, 6}} {
			group.Go(func() {
				addresses, answered := f.ask(ctx, q)
				mu.Lock()
				defer mu.Unlock()
				if answered {
					f.answers[q] = addresses
				}
			})
		}
	}
	group.Wait()
}

// ask sorts the addresses, since resolvers rotate them. That a name has none is an answer too.
func (f *Finder) ask(ctx context.Context, q question) (addresses []netip.Addr, answered bool) {
	found, err := f.Resolver.LookupNetIP(ctx, "ip"+strconv.Itoa(q.version), q.name+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && !failure.IsNotFound {
		return nil, false
	}
	for _, address := range found {
		addresses = append(addresses, ipaddr.Normal(address))
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, true
}

// public leaves out what the internet cannot reach. /etc/hosts and home routers answer with such addresses.
func (f *Finder) public(addresses []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return f.Classifier.Scope(address) != ipaddr.Public })
}

func (f *Finder) nameOf(version int) string {
	otherVersion := 4
	if version == 4 {
		otherVersion = 6
	}
	for _, name := range Names(f.Hosts) {
		others, answered := f.answers[question{name, otherVersion}]
		if answered && len(others) == 0 && len(f.public(f.answers[question{name, version}])) > 0 {
			return name
		}
	}
	return ""
}

func (f *Finder) addressOf(version int, own []netip.Addr) (address netip.Addr, guessed bool) {
	first := func(addresses []netip.Addr) netip.Addr {
		for _, address := range addresses {
			if ipaddr.Version(address) == version {
				return address
			}
		}
		return netip.Addr{}
	}
	told := slices.Concat(Addresses(f.Hosts), f.Fixed)
	for _, name := range Names(f.Hosts) {
		told = append(told, f.public(f.Resolved(name))...)
	}
	if first(told).IsValid() || len(f.Fixed) > 0 {
		return first(told), false
	}
	return first(f.public(own)), true
}
