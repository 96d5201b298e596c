package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/prober"
)

// The first three lines are JSON.
const snapshotScript = `ip -j address; ip -j -4 route show table all; ip -j -6 route show table all
	ip -4 rule; ip -6 rule; echo ---; nft list ruleset`

// Snapshot reads the device's state with the system's own tools.
func (d *Device) Snapshot() (bundle.Snapshot, error) {
	snapshot := bundle.Snapshot{Time: time.Now()}
	output, err := d.Output("sh", "-ec", snapshotScript)
	resolvConf, resolvErr := d.ResolvConf()
	if err := errors.Join(err, resolvErr); err != nil {
		return snapshot, err
	}
	parts := strings.SplitN(output+"\n\n\n", "\n", 4)
	rules, firewall, _ := strings.Cut(parts[3], "---\n")
	snapshot.Resolvers = prober.NameServers(resolvConf)
	snapshot.Text = map[string]string{"resolv.conf": resolvConf, "ip rule": rules, "nft list ruleset": strings.TrimSpace(firewall)}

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
		described := bundle.Interface{Name: link.Ifname, Up: slices.Contains(link.Flags, "UP"), Addresses: []netip.Prefix{}}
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
		routes = append(routes, bundle.Route{Destination: destination, Gateway: entry.Gateway, Interface: entry.Dev, Table: cmp.Or(entry.Table, "main"), Metric: entry.Metric})
	}
	return routes, err
}

// LookUp asks the system's resolver, and returns nothing if that fails.
func (d *Device) LookUp(name string) []netip.Addr {
	output, _ := d.Output("env", prober.ResolverOptions, "getent", "ahosts", name+".")
	addresses := []netip.Addr{}
	for _, word := range strings.Fields(output) {
		if addr, err := netip.ParseAddr(word); err == nil && !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}
