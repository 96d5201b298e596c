//go:build !linux

package resolvers

import (
	"context"
	"net/netip"
	"runtime"

	"dyetrace/internal/device/network"
	"dyetrace/internal/device/system"
)

// Find reads the resolvers of macOS or Windows. It reads through no stub.
func Find(ctx context.Context, state *network.State) (setup Setup, err error) {
	snapshot, err := system.Take(ctx, runtime.GOOS, system.Exec)
	for _, addr := range snapshot.Resolvers {
		if state.IsOwn(addr) {
			setup.Stubs = append(setup.Stubs, Stub{Address: netip.AddrPortFrom(addr, Port)})
			continue
		}
		resolver := at(addr, Port, System, "the system's network settings")
		uplinks := state.NamesOf(network.RoleUplink)
		if addr.IsLinkLocalUnicast() && len(uplinks) > 0 { // It is a router's.
			resolver.Device = uplinks[0]
		}
		setup.Resolvers = append(setup.Resolvers, resolver)
	}
	return setup, err
}
