package ownrules

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/netsim/simnet"
)

// This file finds the VPN's server in the rules. A hole that is taken for the server would hide a leak, so it takes only
// what the tunnel needs, and asks where that is not clear.

// ErrWhichServer means that the rules let traffic out to several places, of which any could be the VPN's server.
var ErrWhichServer = errors.New("it is not clear which is the VPN's server")

// portsOfOtherServices are those of DNS, DHCP, the web, time and multicast DNS.
var portsOfOtherServices = []uint16{53, 67, 68, 80, 123, 546, 547, 853, 5353}

const httpsPort = 443

func hasVPNPort(s firewall.Service) bool {
	return s.Port == simnet.WireGuardPort || s.Port == testbed.OpenVPNPort
}

func where(services []firewall.Service, fits func(firewall.Service) bool) []firewall.Service {
	return slices.DeleteFunc(slices.Clone(services), func(s firewall.Service) bool { return !fits(s) })
}

// findServer returns the service that the sandbox's VPN has to offer. It is zero if any will do.
// The client's usual port is preferred.
func findServer(services []firewall.Service, usualPort uint16) (firewall.Service, error) {
	services = where(services, func(s firewall.Service) bool { return !slices.Contains(portsOfOtherServices, s.Port) })
	rank := func(s firewall.Service) (worse int) {
		for _, isWorse := range []bool{s.Host.Is6(), s.Port != usualPort && s.Port != 0, !hasVPNPort(s), s.Protocol != firewall.UDP} {
			worse *= 2
			if isWorse {
				worse++
			}
		}
		return worse
	}
	slices.SortStableFunc(services, func(a, b firewall.Service) int { return rank(a) - rank(b) })

	toSandbox := where(services, func(s firewall.Service) bool { return s.Host == simnet.VPNAddress.V4 })
	toHosts := where(services, func(s firewall.Service) bool { return s.Host.IsValid() })
	toAnyHost := where(services, func(s firewall.Service) bool { return !s.Host.IsValid() })
	tunnelGetsOutAnyway := slices.ContainsFunc(toAnyHost, func(s firewall.Service) bool {
		return s.Protocol == firewall.UDP && (s.Port == 0 || s.Port == usualPort)
	})
	switch {
	case len(toSandbox) > 0:
		return toSandbox[0], nil
	case slices.ContainsFunc(toHosts, hasVPNPort):
		return where(toHosts, hasVPNPort)[0], nil
	case tunnelGetsOutAnyway:
		return firewall.Service{}, nil
	case slices.ContainsFunc(toAnyHost, hasVPNPort):
		return where(toAnyHost, hasVPNPort)[0], nil
	case len(toHosts) > 0:
		return toHosts[0], checkOnlyCandidate(toHosts)
	case len(toAnyHost) > 0:
		return toAnyHost[0], nil
	}
	return firewall.Service{}, nil
}

// checkOnlyCandidate accepts several hosts only if they are in both families, or share a port that other programs do not use.
func checkOnlyCandidate(services []firewall.Service) error {
	const mostShown = 4
	first := services[0]
	isRival := func(s firewall.Service) bool {
		return s.Host != first.Host && s.Host.Is4() == first.Host.Is4() && !isOtherServer(s, first)
	}
	if !slices.ContainsFunc(services, isRival) {
		return nil
	}
	var places []string
	for _, s := range services {
		place := s.Host.String()
		if s.Port != 0 {
			place = netip.AddrPortFrom(s.Host, s.Port).String()
		}
		if !slices.Contains(places, place) && len(places) < mostShown {
			places = append(places, place)
		}
	}
	return fmt.Errorf("the rules let traffic out to %s, and %w", strings.Join(places, ", "), ErrWhichServer)
}

func isOtherServer(s, chosen firewall.Service) bool {
	return s.Host.IsValid() && s.Protocol == chosen.Protocol && s.Port == chosen.Port && s.Port != 0 && s.Port != httpsPort
}

// placeServer puts the chosen service into a layout, with the provider's other servers.
func placeServer(layout *testbed.Layout, chosen firewall.Service, services []firewall.Service) {
	layout.Port = chosen.Port
	layout.OverTCP = chosen.Protocol == firewall.TCP
	if !chosen.Host.IsValid() || chosen.Host == simnet.VPNAddress.V4 {
		return
	}
	layout.OverIPv6 = chosen.Host.Is6()
	if layout.OverIPv6 {
		layout.VPNServer.V6 = chosen.Host
	} else {
		layout.VPNServer.V4 = chosen.Host
	}
	for _, s := range services {
		isTwin := s.Host.Is6() && !layout.VPNServer.V6.IsValid() && s.Protocol == chosen.Protocol && s.Port == chosen.Port
		switch {
		case isTwin:
			layout.VPNServer.V6 = s.Host
		case isOtherServer(s, chosen) && !slices.Contains(slices.Concat(layout.VPNServer.All(), layout.OtherServers), s.Host):
			layout.OtherServers = append(layout.OtherServers, s.Host)
		}
	}
}
