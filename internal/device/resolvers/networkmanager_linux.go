package resolvers

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/godbus/dbus/v5"

	"dyetrace/internal/device/network"
)

const networkManagerName = "org.freedesktop.NetworkManager"

// addWithheld adds the resolvers that NetworkManager keeps out of the system's settings while a VPN of its own has some.
// It puts them back as soon as that VPN has gone.
func (f *finder) addWithheld() {
	isManagedVPN := false
	var withheld []Resolver
	for _, entry := range askNetworkManager() {
		link, _ := entry["interface"].Value().(string)
		isVPN, _ := entry["vpn"].Value().(bool)
		servers, _ := entry["nameservers"].Value().([]string)
		if isVPN || f.state.Link(link).Role == network.RoleTunnel {
			isManagedVPN = true
			continue
		}
		for _, server := range servers {
			addr, err := netip.ParseAddr(server)
			if err == nil {
				resolver := at(addr, Port, "NetworkManager", "its settings for "+link)
				resolver.Device = link
				withheld = append(withheld, resolver)
			}
		}
	}
	for _, resolver := range withheld {
		isKnown := func(known Resolver) bool {
			return known.Address == resolver.Address && (known.Standby || len(known.Domains) == 0)
		}
		if isManagedVPN && !slices.ContainsFunc(f.Resolvers, isKnown) {
			resolver.Standby = true
			f.add(resolver)
		}
	}
}

// askNetworkManager returns the DNS settings of each connection. It returns none unless NetworkManager runs and applies them.
func askNetworkManager() (entries []map[string]dbus.Variant) {
	ctx, cancel := context.WithTimeout(context.Background(), busTimeout)
	defer cancel()
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return nil
	}
	defer func() { _ = bus.Close() }()
	manager := bus.Object(networkManagerName, "/org/freedesktop/NetworkManager/DnsManager")
	read := func(property string, into any) error {
		return manager.Call("org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart, networkManagerName+".DnsManager", property).Store(into)
	}
	var mode string
	if errors.Join(read("Mode", &mode), read("Configuration", &entries)) != nil || mode == "none" {
		return nil
	}
	return entries
}
