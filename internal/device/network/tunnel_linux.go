package network

import (
	"net/netip"
	"os"
	"slices"

	"go4.org/netipx"
	"golang.zx2c4.com/wireguard/wgctrl"

	"dyetrace/internal/device/firewall"
)

func (s *State) describeTunnels() {
	if len(s.Tunnels) == 0 {
		return
	}
	processes := Processes()
	sockets, _ := Sockets() // Without them the server stays unknown, and the audit says so.
	holders := map[string]Process{}
	for _, process := range processes {
		for _, link := range process.tunDevices() {
			holders[link] = process
		}
	}
	for i := range s.Tunnels {
		tunnel := &s.Tunnels[i]
		if tunnel.Kind == "ovpn" || tunnel.Kind == "ovpn-dco" { // The kernel carries the packets, on OpenVPN's socket.
			tunnel.Kind = OpenVPN
			found := slices.IndexFunc(processes, func(p Process) bool { return p.Name == "openvpn" })
			if found >= 0 {
				holders[tunnel.Link] = processes[found]
			}
		}
		if holder, isHeld := holders[tunnel.Link]; isHeld {
			tunnel.Process = &holder
		}
		tunnel.ReadWireGuard()
		if tunnel.Kind != WireGuard && tunnel.Process != nil {
			s.describeByProcess(tunnel, sockets)
		}
	}
}

// ReadWireGuard reads, or reads again, what WireGuard tells root about a tunnel. It works for the kernel's and for wireguard-go.
func (t *Tunnel) ReadWireGuard() {
	if t.Kind == "wireguard" {
		t.Kind = WireGuard
	}
	client, err := wgctrl.New()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	device, err := client.Device(t.Link)
	if err != nil {
		return
	}
	*t = Tunnel{Link: t.Link, Kind: WireGuard, Process: t.Process, ListenPort: uint16(device.ListenPort)}
	if _, err := os.Stat("/etc/wireguard/" + t.Link + ".conf"); err == nil {
		t.QuickConfig = "/etc/wireguard/" + t.Link + ".conf"
	}
	if device.FirewallMark != 0 {
		t.Marks = []uint32{uint32(device.FirewallMark)}
	}
	for _, listed := range device.Peers {
		peer := Peer{
			PublicKey: listed.PublicKey.String(), LastHandshake: listed.LastHandshakeTime,
			Sent: listed.TransmitBytes, Received: listed.ReceiveBytes,
		}
		for _, allowed := range listed.AllowedIPs {
			prefix, _ := netipx.FromStdIPNet(&allowed)
			peer.AllowedIPs = append(peer.AllowedIPs, prefix)
		}
		t.Peers = append(t.Peers, peer)
		if listed.Endpoint != nil {
			server := listed.Endpoint.AddrPort()
			t.AddServer(firewall.UDP, netip.AddrPortFrom(server.Addr().Unmap(), server.Port()))
		}
	}
}

func (s *State) describeByProcess(tunnel *Tunnel, sockets []Socket) {
	tunnel.Kind = tunnel.Process.Name
	if tunnel.Process.Name == "openvpn" {
		tunnel.Kind = OpenVPN
	}
	for _, socket := range tunnel.Process.Own(sockets) {
		if socket.Mark != 0 && !slices.Contains(tunnel.Marks, socket.Mark) {
			tunnel.Marks = append(tunnel.Marks, socket.Mark)
		}
		switch {
		case !s.IsOwn(socket.Remote.Addr()):
			tunnel.AddServer(socket.Protocol, socket.Remote)
		case socket.Protocol == firewall.UDP && socket.Remote.Port() == 0:
			tunnel.Ports = append(tunnel.Ports, socket.Local.Port())
		}
	}
}
