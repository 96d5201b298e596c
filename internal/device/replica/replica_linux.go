// Package replica copies this machine's links, addresses, routes, rules and firewall into a sealed network namespace, where
// failures can be rehearsed. Nothing that is sent there can leave, and nothing that is changed there touches the machine.
//
//	the copy                       outside
//	wg0, wlan0, docker0, … ══════  the other end of each, which discards what it gets
package replica

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/netsim/sandbox"
)

// Copy stands in for the machine. It is for one goroutine.
type Copy struct {
	// State has the copy's own links. Its routes and rules stay those of the machine.
	State *network.State

	inside, outside *sandbox.Network
	// links changes the copy, and farEnds the other ends of its links.
	links, farEnds *netlink.Handle
	prober         *probe.Prober
	cables         int
}

// New copies the calling thread's network, which the state and the listing describe. It needs root. Close must be called.
func New(state *network.State, listing firewall.Listing, helper []string) (_ *Copy, err error) {
	own := *state
	own.Links = slices.Clone(state.Links)
	c := &Copy{State: &own}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	c.inside, c.links, err = newNetwork()
	if err != nil {
		return nil, err
	}
	c.outside, c.farEnds, err = newNetwork()
	if err != nil {
		return nil, err
	}
	if err := c.copyNetwork(); err != nil {
		return nil, err
	}
	if err := listing.Load(c.feed); err != nil {
		return nil, fmt.Errorf("copy the firewall: %w", err)
	}
	err = c.inside.Do(func() (err error) {
		c.prober, err = probe.Open(c.State, probe.Options{Helper: helper, Sealed: true})
		return err
	})
	return c, err
}

func newNetwork() (made *sandbox.Network, handle *netlink.Handle, err error) {
	made, err = sandbox.NewNetwork()
	if err != nil {
		return nil, nil, err
	}
	err = made.Do(func() (err error) {
		handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	return made, handle, err
}

// Close removes the copy.
func (c *Copy) Close() {
	if c.prober != nil {
		c.prober.Close()
	}
	for _, handle := range []*netlink.Handle{c.links, c.farEnds} {
		if handle != nil {
			handle.Close()
		}
	}
	for _, made := range []*sandbox.Network{c.inside, c.outside} {
		if made != nil {
			made.Close()
		}
	}
}

// feed runs a program in the copy.
func (c *Copy) feed(input, program string, args ...string) error {
	return c.inside.Do(func() error {
		command := exec.Command(program, args...)
		command.Stdin = strings.NewReader(input)
		output, err := command.CombinedOutput()
		if err != nil {
			firstLine, _, _ := strings.Cut(string(output), "\n")
			return fmt.Errorf("%s: %w: %s", program, err, firstLine)
		}
		return nil
	})
}

// LoadRules adds rules of nftables to the copy's firewall.
func (c *Copy) LoadRules(rules string) error { return c.feed(rules, "nft", "-f", "-") }

// usualHopLimit is that of real traffic. Nothing can leave the copy, so its probes need no lower one.
const usualHopLimit = 64

// Send sends probes on the copy.
func (c *Copy) Send(probes []probe.Probe) (results []probe.Result) {
	err := c.inside.Do(func() error {
		results = c.prober.Send(likeRealTraffic(probes))
		return nil
	})
	return orUntried(results, probes, err)
}

func likeRealTraffic(probes []probe.Probe) []probe.Probe {
	probes = slices.Clone(probes)
	for i := range probes {
		probes[i].HopLimit = usualHopLimit
	}
	return probes
}

func orUntried(results []probe.Result, probes []probe.Probe, err error) []probe.Result {
	if err != nil {
		return probe.AllUntried(probes, err.Error())
	}
	return results
}

func unlessExists(err error) error {
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
