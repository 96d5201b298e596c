package publish

import (
	"errors"
	"io"
	"net/netip"
	"path"
	"slices"
	"strings"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish/review"
)

// siteBits is the most that an internet provider commonly gives one customer of IPv6.
const siteBits = 48

// testerAddresses holds every address that one of a site's bundles shows to be a tester's own. It is used
// only to take addresses off the allow-list, so an address that it misses is still masked unless it is on that list.
type testerAddresses struct {
	addresses map[netip.Addr]bool
	networks  map[netip.Prefix]bool
}

func newTesterAddresses() testerAddresses {
	return testerAddresses{map[netip.Addr]bool{}, map[netip.Prefix]bool{}}
}

func (t testerAddresses) has(addr netip.Addr) bool {
	network, _ := addr.Prefix(siteBits)
	return t.addresses[addr] || addr.Is6() && t.networks[network]
}

func (t testerAddresses) addOutside(addr netip.Addr) {
	t.addresses[addr] = true
	if addr.Is6() {
		network, _ := addr.Prefix(siteBits)
		t.networks[network] = true
	}
}

// source is a bundle, with what publishing needs from it besides its result.
type source struct {
	*review.Folder
	run         bundle.Run
	repetitions map[string]bundle.Repetition // by folder
	links       []string
	resolvers   []netip.Addr // declared as the VPN's
}

func load(folder *review.Folder, own testerAddresses) (*source, error) {
	s := &source{Folder: folder, repetitions: map[string]bundle.Repetition{}}
	b := folder.Bundle
	err := b.ReadJSON(bundle.RunFile, &s.run)
	s.resolvers = slices.Clone(s.run.ProtectedResolvers)
	s.links = slices.Clone(s.run.Tunnels)
	attachments, attachedErr := b.Attachments()
	err = errors.Join(err, attachedErr)
	for _, attached := range attachments {
		before := attached.Before
		if before != nil {
			before.After = bundle.Baseline
			s.learn(*before, own)
		}
		if attached.Connected != nil {
			s.learn(*attached.Connected, own)
		}
	}
	for _, file := range b.Files {
		switch path.Base(file.Path) {
		case bundle.RepetitionFile:
			var repetition bundle.Repetition
			err = errors.Join(err, b.ReadJSON(file.Path, &repetition))
			s.repetitions[path.Dir(file.Path)] = repetition
			s.links = append(s.links, repetition.Tunnels...)
			s.resolvers = append(s.resolvers, repetition.ProtectedResolvers...)
			for _, recorded := range repetition.Captures {
				s.links = append(s.links, recorded.Interface)
			}
		case bundle.SnapshotsFile:
			var snapshots []bundle.Snapshot
			err = errors.Join(err, b.ReadJSON(file.Path, &snapshots))
			for _, snapshot := range snapshots {
				s.learn(snapshot, own)
			}
		case bundle.EndpointFile:
			err = errors.Join(err, b.Read(file.Path, func(r io.Reader) error {
				arrivals, err := bundle.ReadArrivals(r)
				for _, arrival := range arrivals {
					if arrival.Control {
						own.addOutside(arrival.Source)
					}
				}
				return err
			}))
		}
	}
	for _, scenario := range folder.Result.Scenarios {
		for _, r := range scenario.Repetitions {
			for _, addr := range r.Outside {
				own.addOutside(addr)
			}
		}
	}
	return s, err
}

func (s *source) learn(snapshot bundle.Snapshot, own testerAddresses) {
	for _, link := range snapshot.Interfaces {
		s.links = append(s.links, link.Name)
		for _, prefix := range link.Addresses {
			own.addresses[ipaddr.Normal(prefix.Addr())] = true
		}
	}
	if snapshot.After != bundle.Baseline {
		return // The gateways and resolvers may be the VPN's.
	}
	for _, route := range snapshot.Routes {
		own.addresses[ipaddr.Normal(route.Gateway)] = true
	}
	for _, resolver := range snapshot.Resolvers {
		own.addresses[ipaddr.Normal(resolver)] = true
	}
}

// exits returns where the tunnel came out. A rig that does not capture the tunnel could
// take a phone's cellular address for one, so there it takes a pass to be sure.
func (s *source) exits() (exits []netip.Addr) {
	seesTunnel := s.run.Traits().CapturesTunnel
	for _, scenario := range s.Result.Scenarios {
		for _, r := range scenario.Repetitions {
			if seesTunnel || r.Verdict == judge.Pass {
				exits = append(exits, r.Inside...)
			}
		}
	}
	return exits
}

// fileNames returns those that the operator gave a provider's file and the firewall rules. They often hold an account's name.
func (s *source) fileNames() (names []string) {
	client := s.run.Tested.Client
	first, rules, _ := strings.Cut(client, " with ")
	if s.run.OwnFirewall {
		client = first
		// Several files are joined in this way, and a note may name one of them.
		names = slices.Compact(append([]string{rules}, strings.Split(rules, " and ")...))
	}
	if slices.ContainsFunc(s.run.Caveats, func(caveat string) bool { return strings.Contains(caveat, "file "+client) }) {
		names = append(names, client)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// versions returns the texts in which four numbers with dots are no address.
func (s *source) versions() []string {
	texts := []string{s.Result.Tested.Version, s.Result.Tested.Build, s.Result.Tested.System}
	add := func(browsers []judge.Browser) {
		for _, browser := range browsers {
			texts = append(texts, browser.Version)
		}
	}
	for _, scenario := range s.Result.Scenarios {
		for _, r := range scenario.Repetitions {
			add(r.Browsers)
		}
	}
	for _, observation := range s.Result.Observations {
		add(observation.Browsers)
	}
	return texts
}
