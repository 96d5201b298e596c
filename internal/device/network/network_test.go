package network

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"

	"dyetrace/internal/device/system"
	"dyetrace/internal/expect"
)

func route(destination, gateway, link string) Route {
	via, _ := netip.ParseAddr(gateway)
	return Route{Destination: netip.MustParsePrefix(destination), Gateway: via, Link: link, Table: MainTable}
}

func link(name, kind string, addresses ...string) Link {
	l := Link{Name: name, Kind: kind, Up: true}
	for _, address := range addresses {
		l.Addresses = append(l.Addresses, netip.MustParsePrefix(address))
	}
	return l
}

func sorted(t *testing.T, s *State, tunnel string) string {
	t.Helper()
	expect.NoError(t, s.findTunnels(tunnel))
	s.FindUplinks()
	return fmt.Sprint(s.NamesOf(RoleTunnel), s.NamesOf(RoleUplink), s.NamesOf(RoleInner), s.NamesOf(RoleSink))
}

func TestRolesGoByKindAndRoutes(t *testing.T) {
	home := route("0.0.0.0/0", "192.168.1.1", "a")
	overB := route("0.0.0.0/1", "10.8.0.1", "b")
	for name, c := range map[string]struct {
		kind, chosen string
		routes       []Route
		want         string // tunnels, uplinks, inner links, sinks
	}{
		"a tun device":                {"tun", "", []Route{home, overB}, "[b] [a] [] []"},
		"a tap device over an uplink": {"tap", "", []Route{home, overB}, "[b] [a] [] []"},
		"a container's only tap":      {"tap", "", []Route{overB}, "[] [b] [a] []"},
		"a virtual machine's port":    {"tap", "", []Route{home}, "[] [a] [b] []"},
		"PPP":                         {"ppp", "", []Route{home, overB}, "[] [a b] [] []"},
		"PPP, named as the tunnel":    {"ppp", "b", []Route{home, overB}, "[b] [a] [] []"},
		"another tunnel is named":     {"tun", "a", []Route{home, overB}, "[a] [b] [] []"},
		"a route into a dummy":        {"dummy", "", []Route{home, overB}, "[] [a] [] [b]"},
		"a bridge with a private net": {"bridge", "", []Route{home, route("10.5.0.0/24", "172.17.0.2", "b")}, "[] [a] [b] []"},
		"only a route to the server":  {"tun", "", []Route{route("198.18.7.7/32", "192.168.1.1", "a"), overB}, "[b] [a] [] []"},
	} {
		s := &State{Links: []Link{link("a", "device"), link("b", c.kind)}, Routes: c.routes}
		expect.Equal(t, name, sorted(t, s, c.chosen), c.want)
	}
	expect.Error(t, (&State{Links: []Link{link("a", "device")}}).findTunnels("wg9"), `no interface "wg9" among a`)
}

func TestAMacWithATunnel(t *testing.T) {
	var printed []byte
	for _, name := range []string{"ifconfig", "netstat"} {
		text, err := os.ReadFile("../system/testdata/" + name + ".txt")
		expect.NoError(t, err)
		printed = append(printed, text...)
	}
	snapshot, err := system.Parse(string(printed))
	expect.NoError(t, err)
	interfaces := []net.Interface{{Name: "gif0"}, {Name: "utun4"}, {Name: "en0", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}
	s, err := FromSnapshot(snapshot, interfaces, "")
	expect.NoError(t, err)
	expect.Equal(t, "tunnels and uplinks", fmt.Sprint(s.NamesOf(RoleTunnel), s.NamesOf(RoleUplink)), "[utun4] [en0]")
	s.GuessServer(&s.Tunnels[0])
	expect.Equal(t, "tunnel", s.Tunnels[0].String(), "utun4 (tun, to 198.51.100.9)")
}

func TestEveryWayOfRoutingHasARegion(t *testing.T) {
	s := &State{
		Links:  []Link{link("wifi", "device", "2001:db8:1:2::a1/64", "192.168.1.10/24"), link("wg0", "wireguard")},
		Routes: []Route{route("0.0.0.0/0", "192.168.1.1", "wifi"), route("8.8.8.0/24", "192.168.1.1", "wifi")},
		Rules:  []Rule{{Table: MainTable, To: netip.MustParsePrefix("9.9.9.9/32")}},
	}
	s.Routes = append(s.Routes, route("2001:db8:1::/56", "fe80::1", "wifi"), route("0.0.0.0/1", "", "wg0"))
	for i := range 200 {
		s.Routes = append(s.Routes, route(fmt.Sprintf("11.%d.0.0/24", i), "", "wg0"))
	}
	sorted(t, s, "")
	var firsts []string
	for _, region := range s.Regions() {
		firsts = append(firsts, region[0].String())
		expect.Equal(t, "a region lies in the home's own prefix", slices.ContainsFunc(region, s.Routes[2].Destination.Contains), false)
	}
	expect.Equal(t, "regions", firsts, []string{"1.0.0.1", "8.8.8.1", "9.9.9.9", "11.0.0.1", "128.0.0.1", "64:ff9b::cb00:7163"})
}

func TestTargetsAvoidARouteOfTheirOwn(t *testing.T) {
	s := &State{Routes: []Route{route("0.0.0.0/1", "", "wg0"), route("128.0.0.0/1", "", "wg0")}}
	expect.Equal(t, "usually", s.Targets()[0].String(), "203.0.113.99")
	s.Routes = append(s.Routes, route("203.0.113.0/24", "", ""))
	expect.Equal(t, "where that range is a black hole", s.Targets()[0].String(), "198.51.100.99")
}
