package resolvers

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"time"

	"github.com/godbus/dbus/v5"

	"dyetrace/internal/device/network"
)

const (
	resolvedName = "org.freedesktop.resolve1"
	// busTimeout is for a service that hangs. One that works answers in milliseconds.
	busTimeout = 3 * time.Second
)

// resolvedServer is an entry of the properties DNSEx and FallbackDNSEx. See org.freedesktop.resolve1(5).
type resolvedServer struct {
	Link, Family int32
	Address      []byte
	Port         uint16
	Name         string
}

type resolvedDomain struct {
	Link      int32
	Name      string
	RouteOnly bool
}

// askResolved reads the settings of a running systemd-resolved. It does not start one.
func askResolved(state *network.State) (stub Stub, resolvers []Resolver, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), busTimeout)
	defer cancel()
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return stub, nil, err
	}
	defer func() { _ = bus.Close() }()
	var id, user uint32
	err = errors.Join(
		bus.BusObject().Call("org.freedesktop.DBus.GetConnectionUnixProcessID", 0, resolvedName).Store(&id),
		bus.BusObject().Call("org.freedesktop.DBus.GetConnectionUnixUser", 0, resolvedName).Store(&user),
	)
	if err != nil {
		return stub, nil, err
	}
	stub = Stub{Address: resolvedStub, Program: Resolved, ProcessID: int(id), Understood: true}
	theirs, err := os.Readlink(network.Process{ID: int(id)}.Path("ns/net"))
	ours, _ := os.Readlink("/proc/thread-self/ns/net")
	if err == nil && theirs != ours {
		stub.Outside = true
		return stub, nil, nil
	}
	scopes, fallbacks, err := readScopes(bus, state)
	if err != nil {
		return stub, nil, err
	}
	resolvers = resolversOfScopes(scopes, fallbacks)
	for i := range resolvers {
		resolvers[i].User = &user
	}
	return stub, resolvers, nil
}

func readScopes(bus *dbus.Conn, state *network.State) (scopes []scope, fallbacks []netip.AddrPort, err error) {
	const managerName = resolvedName + ".Manager."
	manager := bus.Object(resolvedName, "/org/freedesktop/resolve1")
	var servers, fallbackServers []resolvedServer
	var domains []resolvedDomain
	var overTLS string
	err = errors.Join(
		manager.StoreProperty(managerName+"DNSEx", &servers),
		manager.StoreProperty(managerName+"FallbackDNSEx", &fallbackServers),
		manager.StoreProperty(managerName+"Domains", &domains),
		manager.StoreProperty(managerName+"DNSOverTLS", &overTLS),
	)
	scopes = []scope{{servers: serversOf(0, servers), domains: domainsOf(0, domains), isDefault: true, usesTLS: overTLS == "yes"}}
	for _, link := range state.Links {
		s := scope{link: link.Name, isTunnel: link.Role == network.RoleTunnel}
		s.servers = serversOf(link.Index, servers)
		s.domains = domainsOf(link.Index, domains)
		if len(s.servers) == 0 || !link.Carrier {
			continue
		}
		var path dbus.ObjectPath
		err = errors.Join(err, manager.Call(managerName+"GetLink", 0, int32(link.Index)).Store(&path))
		settings := bus.Object(resolvedName, path)
		err = errors.Join(
			err,
			settings.StoreProperty(resolvedName+".Link.DefaultRoute", &s.isDefault),
			settings.StoreProperty(resolvedName+".Link.DNSOverTLS", &overTLS),
		)
		s.usesTLS = overTLS == "yes"
		scopes = append(scopes, s)
	}
	return scopes, serversOf(0, fallbackServers), err
}

func serversOf(link int, servers []resolvedServer) (addresses []netip.AddrPort) {
	const loopbackIndex = 1 // A global server on this machine is listed under it.
	for _, server := range servers {
		addr, isAddress := netip.AddrFromSlice(server.Address)
		if server.Link == loopbackIndex {
			server.Link = 0
		}
		if isAddress && int(server.Link) == link {
			addresses = append(addresses, netip.AddrPortFrom(addr, server.Port))
		}
	}
	return addresses
}

func domainsOf(link int, domains []resolvedDomain) (names []string) {
	for _, domain := range domains {
		if int(domain.Link) == link {
			names = append(names, domain.Name)
		}
	}
	return names
}
