package system

import (
	"net/netip"
	"slices"
	"time"
)

// This file holds what the package reads. The lab stores it in bundles, so its JSON is a released format.

// Moment names the step of a lab run after which a snapshot was taken.
type Moment string

// Snapshot is the device's state.
type Snapshot struct {
	Time       time.Time    `json:"time"`
	After      Moment       `json:"after"`
	Interfaces []Interface  `json:"interfaces"`
	Routes     []Route      `json:"routes"`
	Resolvers  []netip.Addr `json:"resolvers"`
	Processes  []Process    `json:"vpn_processes"`
	// Text holds what the system's own tools printed, for people to read.
	Text map[string]string `json:"text,omitempty"`
}

// Interface is any network interface but loopback.
type Interface struct {
	Name      string         `json:"name"`
	Up        bool           `json:"up"`
	Addresses []netip.Prefix `json:"addresses"`
	// Ethernet is set if it is known to have a link layer, as cables and Wi-Fi do and most tunnels do not.
	Ethernet bool `json:"ethernet,omitempty"`
}

// Route is a unicast route.
type Route struct {
	Destination netip.Prefix `json:"destination"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	Interface   string       `json:"interface"`
	Table       string       `json:"table"`
	Metric      int          `json:"metric"`
}

// Process is a running process of the VPN.
type Process struct {
	ID        int  `json:"id"`
	Suspended bool `json:"suspended"`
}

// InUse reports whether it is up, with an address that is good beyond its own link.
func (i Interface) InUse() bool {
	return i.Up && slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() })
}

// LeadsOut reports whether an interface is in use, with a default route or one by way of a router.
func (s Snapshot) LeadsOut(link Interface) bool {
	return link.InUse() && slices.ContainsFunc(s.Routes, func(route Route) bool {
		return route.Interface == link.Name && (route.Destination.Bits() == 0 || route.Gateway.IsValid() && !route.Gateway.IsUnspecified())
	})
}

// NewSince names the interfaces that are in use, and were not in any earlier snapshot.
func (s Snapshot) NewSince(earlier ...Snapshot) (names []string) {
	var old []string
	for _, snapshot := range earlier {
		for _, link := range snapshot.Interfaces {
			if link.InUse() {
				old = append(old, link.Name)
			}
		}
	}
	for _, link := range s.Interfaces {
		if link.InUse() && !slices.Contains(old, link.Name) {
			names = append(names, link.Name)
		}
	}
	return names
}
