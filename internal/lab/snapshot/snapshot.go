// Package snapshot records the state of a Linux machine, real or in the sandbox, for a bundle.
package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/netsim/process"
)

// The first three lines are JSON. Reading the firewall takes root, and the rest does not.
const snapshotScript = `ip -j address; ip -j -4 route show table all; ip -j -6 route show table all 2>/dev/null || echo []
	ip -4 rule; ip -6 rule || true; echo ---; nft list ruleset 2>&1 || true; echo ---; cat /etc/resolv.conf || true`

// Take reads the state of a Linux machine with its own tools.
func Take(ctx context.Context, m process.Machine) (bundle.Snapshot, error) {
	snapshot := bundle.Snapshot{Time: time.Now()}
	output, err := process.Output(ctx, m, "sh", "-ec", snapshotScript)
	if err != nil {
		return snapshot, err
	}
	parts := strings.SplitN(output+"\n\n\n", "\n", 4)
	rules, firewall, _ := strings.Cut(parts[3], "---\n")
	firewall, resolvConf, _ := strings.Cut(firewall, "---\n")
	snapshot.Resolvers = resolvers.NameServers(resolvConf)
	snapshot.Text = map[string]string{
		"resolv.conf":      strings.TrimSpace(resolvConf) + "\n",
		"ip rule":          rules,
		"nft list ruleset": strings.TrimSpace(firewall),
	}

	snapshot.Interfaces, err = parseInterfaces(parts[0])
	routes4, err4 := parseRoutes(parts[1], netip.IPv4Unspecified())
	routes6, err6 := parseRoutes(parts[2], netip.IPv6Unspecified())
	snapshot.Routes = slices.Concat(routes4, routes6)
	if err := errors.Join(err, err4, err6); err != nil {
		return snapshot, fmt.Errorf("read what ip printed: %w", err)
	}
	return snapshot, nil
}

func parseInterfaces(text string) (interfaces []bundle.Interface, err error) {
	var links []struct {
		Ifname string
		Flags  []string
		Type   string `json:"link_type"`
		Info   []struct {
			Local     netip.Addr
			Prefixlen int
		} `json:"addr_info"`
	}
	err = json.Unmarshal([]byte(text), &links)
	for _, link := range links {
		if slices.Contains(link.Flags, "LOOPBACK") {
			continue
		}
		described := bundle.Interface{
			Name:      link.Ifname,
			Up:        slices.Contains(link.Flags, "LOWER_UP"),
			Ethernet:  link.Type == "ether",
			Addresses: []netip.Prefix{},
		}
		for _, address := range link.Info {
			described.Addresses = append(described.Addresses, netip.PrefixFrom(address.Local, address.Prefixlen))
		}
		interfaces = append(interfaces, described)
	}
	return interfaces, err
}

func parseRoutes(text string, anywhere netip.Addr) (routes []bundle.Route, err error) {
	var entries []struct {
		Type, Dst, Dev, Table string
		Gateway               netip.Addr
		Metric                int
	}
	err = json.Unmarshal([]byte(text), &entries)
	for _, entry := range entries {
		if entry.Type != "" && entry.Type != "unicast" {
			continue
		}
		destination, _ := netip.ParsePrefix(entry.Dst)
		if single, err := netip.ParseAddr(entry.Dst); err == nil {
			destination = netip.PrefixFrom(single, single.BitLen())
		} else if entry.Dst == "default" {
			destination = netip.PrefixFrom(anywhere, 0)
		}
		routes = append(routes, bundle.Route{
			Destination: destination,
			Gateway:     entry.Gateway,
			Interface:   entry.Dev,
			Table:       cmp.Or(entry.Table, "main"),
			Metric:      entry.Metric,
		})
	}
	return routes, err
}
