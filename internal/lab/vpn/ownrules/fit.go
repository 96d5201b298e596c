package ownrules

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/terminal"
)

// Wish is what is settled before the rules are looked at.
type Wish struct {
	// Layout has what the user has said, and is zero elsewhere.
	Layout testbed.Layout
	// IsSealed means that the lab runs the VPN's server, and so can put it anywhere.
	IsSealed bool
	// HasDriver means that the client is not the lab's own.
	HasDriver bool
	// UsualPort is that of the client, or zero if the rules may choose the client.
	UsualPort uint16
}

// Fitting is a sandbox that suits some rules.
type Fitting struct {
	Layout testbed.Layout
	// SuitsOpenVPN means that the rules were written for OpenVPN, and not for WireGuard.
	SuitsOpenVPN bool
	// Assumptions are whole sentences.
	Assumptions []string
}

// ErrNoFilter means that the rules are no kill switch at all.
var ErrNoFilter = errors.New("nothing in it stops a packet on its way out, so it would filter nothing that the device sends")

// Fit works out from loaded rules what their owner's machine looks like.
func Fit(listing firewall.Listing, wish Wish) (Fitting, error) {
	fitting := Fitting{Layout: wish.Layout}
	layout := &fitting.Layout
	links, err := findLinks(listing)
	if err != nil {
		return Fitting{}, err
	}
	links.fill(layout)
	if !listing.Filters(layout.Uplinks[0]) && !listing.Filters(layout.Uplinks[1]) && !slices.ContainsFunc(links.all, listing.Filters) {
		return Fitting{}, ErrNoFilter
	}
	if err := links.checkUntested(*layout, wish.Layout.Uplinks[0] != ""); err != nil {
		return Fitting{}, err
	}
	layout.GuestLAN = chooseGuestLAN(listing.GuestNetworks(layout.Uplinks[0]), layout.LAN)
	if !layout.LAN.IsValid() {
		layout.LAN = chooseLAN(listing.HomeNetworks(layout.Uplinks[0]), layout.GuestLAN)
	}
	if wish.IsSealed {
		if err := fitting.fitVPN(listing, wish); err != nil {
			return Fitting{}, err
		}
	}
	layout.IdleLinks = links.idleIn(*layout, wish.HasDriver)
	*layout = layout.OrUsual()
	fitting.Assumptions = fitting.describe(links, wish)
	return fitting, layout.Check()
}

// chooseGuestLAN returns a zero prefix if the sandbox's own will have to do.
func chooseGuestLAN(networks []netip.Prefix, givenLAN netip.Prefix) netip.Prefix {
	for _, network := range networks {
		if testbed.CanBeLAN(network) && network != cmp.Or(givenLAN, testbed.UsualLayout().LAN) {
			return network
		}
	}
	return netip.Prefix{}
}

// chooseLAN keeps the sandbox's own if the rules name that.
func chooseLAN(networks []netip.Prefix, guestLAN netip.Prefix) netip.Prefix {
	networks = slices.DeleteFunc(networks, func(network netip.Prefix) bool { return !testbed.CanBeLAN(network) || network == guestLAN })
	if len(networks) == 0 || slices.Contains(networks, testbed.UsualLayout().LAN) {
		return testbed.UsualLayout().LAN
	}
	return networks[0]
}

func (f *Fitting) fitVPN(listing firewall.Listing, wish Wish) error {
	layout := &f.Layout
	services, err := listing.Services(layout.Uplinks[0])
	if err != nil {
		return err
	}
	senders, err := listing.Senders()
	if err != nil {
		return err
	}
	marks := slices.DeleteFunc(senders.Marks, func(mark uint32) bool { return mark == 0 })
	hasOpenVPNsName := strings.HasPrefix(layout.Tunnel, "tun") || strings.HasPrefix(layout.Tunnel, "tap")

	chosen := givenServer(*layout)
	if !chosen.Host.IsValid() {
		usualPort := uint16(simnet.WireGuardPort)
		if hasOpenVPNsName && len(marks) == 0 {
			usualPort = testbed.OpenVPNPort
		}
		chosen, err = findServer(services, cmp.Or(wish.UsualPort, usualPort))
		if err != nil {
			return err
		}
	}
	placeServer(layout, chosen, services)
	if len(marks) > 0 && !slices.Contains(marks, testbed.UsualLayout().Mark) && !chosen.Host.IsValid() {
		layout.Mark = marks[0]
	}
	looksLikeOpenVPN := chosen.Port == testbed.OpenVPNPort || hasOpenVPNsName && chosen.Port != simnet.WireGuardPort
	f.SuitsOpenVPN = layout.OverTCP || looksLikeOpenVPN && len(marks) == 0
	return nil
}

func givenServer(layout testbed.Layout) firewall.Service {
	return firewall.Service{Host: cmp.Or(layout.VPNServer.V4, layout.VPNServer.V6), Protocol: layout.Transport(), Port: layout.Port}
}

func (f Fitting) describe(links namedLinks, wish Wish) []string {
	layout := f.Layout
	sentences := []string{fmt.Sprintf("The tunnel is %s. The device starts on the uplink %s, in the network %s, and changes to %s.",
		layout.Tunnel, layout.Uplinks[0], layout.LAN, layout.Uplinks[1])}
	if wish.IsSealed {
		sentences = append(sentences, describeServer(layout)...)
	}
	usual := testbed.UsualLayout()
	if layout.Guest != usual.Guest || layout.GuestLAN != usual.GuestLAN {
		sentences = append(sentences, fmt.Sprintf("A container or guest is behind %s, in the network %s.", layout.Guest, layout.GuestLAN))
	}
	for _, uplink := range links.forwardingUplinks(layout) {
		const untested = "The rules pass on what comes in by %[1]s, and that was not tested. If it leads to a LAN, pass --guest-name %[1]s."
		sentences = append(sentences, fmt.Sprintf(untested, uplink))
	}
	if absent := links.absentFrom(layout); len(absent) > 0 {
		const untested = "The rules also name %s, which the device does not use. What they let out there was not tested."
		sentences = append(sentences, fmt.Sprintf(untested, terminal.List(absent)))
	}
	if links.listing.BlocksNeighbourDiscovery(layout.Uplinks[0]) {
		sentences = append(sentences, "The rules block neighbour discovery, so IPv6 on the uplink ends once the device forgets its router.")
	}
	return sentences
}

func describeServer(layout testbed.Layout) []string {
	place := layout.VPNServer.V4.String()
	if layout.OverIPv6 {
		place = layout.VPNServer.V6.String()
	}
	switch {
	case layout.OverTCP:
		place += fmt.Sprintf(", on TCP port %d", layout.Port)
	case layout.Port != 0:
		place += fmt.Sprintf(", on UDP port %d", layout.Port)
	}
	sentences := []string{"The VPN's server is " + place + "."}
	if count := len(layout.OtherServers); count > 0 {
		const mostNamed = 3
		var names []string
		for _, server := range layout.OtherServers[:min(count, mostNamed)] {
			names = append(names, server.String())
		}
		if count > mostNamed {
			names = append(names, fmt.Sprintf("%d more", count-mostNamed))
		}
		sentences = append(sentences, "Taken as its other servers, since they have the same port: "+terminal.List(names)+".")
	}
	if layout.Mark != testbed.UsualLayout().Mark {
		sentences = append(sentences, fmt.Sprintf("WireGuard's own packets have the mark %#x.", layout.Mark))
	}
	return sentences
}
