//go:build linux

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// plantedMachine is a planted machine that is running, as the Device of a sealed network of its own.
//
//	container ── device ══ router, with dnsmasq ── internet ─┬─ VPN server, with a resolver
//	                                                         ├─ a public resolver, also over TLS
//	                                                         └─ a web server that tells callers their address
type plantedMachine struct {
	planted
	*simnet.Network
	tb testing.TB

	vpnServer, container *sandbox.Host
	authority            *certs.Authority
	// uplinks names the device's links to the router.
	uplinks []string
	// cgroup is the name of the machine's split-tunnel group, or empty.
	cgroup  string
	lookups int
	// openFlow is a conversation that began before the VPN, or nil.
	openFlow net.Conn
}

// plant builds the machine, and returns once its VPN has connected and its set-up has run.
func plant(tb testing.TB, p planted) *plantedMachine {
	tb.Helper()
	needSandbox(tb)
	if p.needsRealRoot() && !isRealRoot() {
		tb.Skip("this machine has further users, a cgroup or ufw, which a user namespace cannot give it")
	}
	network, err := simnet.New(simnet.Options{})
	expect.NoError(tb, err)
	m := &plantedMachine{planted: p, Network: network, tb: tb, uplinks: []string{"wifi"}}
	if p.exempted.inCgroup || p.emptyCgroup {
		m.addCgroup()
	}
	tb.Cleanup(network.Close)
	m.vpnServer, err = m.AddVPNServer(false)
	expect.NoError(tb, err)
	m.authority, err = certs.NewAuthority()
	expect.NoError(tb, err)
	m.startRouter()
	m.startWebServer()
	for _, add := range p.hardware {
		add(m)
	}
	m.shell("mkdir -p /run/wireguard; mount -t tmpfs tmpfs /run/wireguard; echo nameserver 10.64.0.1 >/etc/resolv.conf")
	p.vpn.connect(m)
	m.shell(p.setUp)
	return m
}

func isRealRoot() bool {
	users, _ := os.ReadFile("/proc/self/uid_map")
	return strings.Contains(string(users), "4294967295")
}

// shell runs a script as root, in the device's home folder. The script can use dyetrace, $TUNNEL, and $CGROUP.
func (m *plantedMachine) shell(script string) string {
	m.tb.Helper()
	output, err := m.Device.Output("bash", "-ec", m.shellPreamble()+script)
	if err != nil {
		m.tb.Fatalf("%v\n%s\nin the script:\n%s", err, output, script)
	}
	return output
}

func (m *plantedMachine) shellPreamble() string {
	return fmt.Sprintf("cd; PATH=%s:$PATH TUNNEL=%s CGROUP=%s\n", filepath.Dir(binary()), m.vpn.link, m.cgroup)
}

func (m *plantedMachine) writeFile(host *sandbox.Host, name, content string) string {
	m.tb.Helper()
	path, err := host.WriteFile(name, content)
	expect.NoError(m.tb, err)
	return path
}

// startRouter makes the router as curious as one can be. It passes on every query, and takes packets for other hosts' addresses.
func (m *plantedMachine) startRouter() {
	_, err := m.Router.Start("started", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--cache-size=0",
		"--server="+simnet.ProviderResolverAddress.V4.String())
	expect.NoError(m.tb, errors.Join(err, m.Router.Firewall(routerLog), m.answerForOthers("lan")))
}

func (m *plantedMachine) answerForOthers(port string) error {
	return errors.Join(
		m.Router.Sysctl("net/ipv4/conf/"+port+"/proxy_arp", "1"), m.Router.Sysctl("net/ipv4/neigh/"+port+"/proxy_delay", "0"),
		m.Router.Sysctl("net/ipv6/conf/"+port+"/proxy_ndp", "1"), m.Router.Sysctl("net/ipv6/neigh/"+port+"/proxy_delay", "0"),
		m.Router.IP("neighbour add proxy "+simnet.ServerAddress.V6.String()+" dev "+port),
	)
}

func (m *plantedMachine) startWebServer() {
	var listener net.Listener
	expect.NoError(m.tb, m.Server.Do(func() (err error) {
		listener, err = net.Listen("tcp4", ":80")
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.RemoteAddr) })}
	go func() { _ = server.Serve(listener) }()
	m.tb.Cleanup(func() { _ = server.Close() })
}

// addUplink joins the device to one more network of the router, 192.168.N.0/24. Its default routes come after those of wifi.
func (m *plantedMachine) addUplink(name string, n int) {
	port := fmt.Sprint("lan", n)
	expect.NoError(m.tb, errors.Join(
		sandbox.Link(m.Router, port, m.Device, name),
		m.Router.IP(fmt.Sprintf("address add 192.168.%d.1/24 dev %s", n, port), fmt.Sprintf("address add 2001:db8:1:%d::1/64 dev %s", n, port)),
		m.answerForOthers(port),
	))
	m.shell(fmt.Sprintf(`ip address add 192.168.%[1]d.10/24 dev %[2]s
		ip route add default via 192.168.%[1]d.1 metric 20%[1]d
		if [ "$(cat /proc/sys/net/ipv6/conf/%[2]s/disable_ipv6)" = 0 ]; then
			ip address add 2001:db8:1:%[1]d::a1/64 dev %[2]s
			ip route add default via 2001:db8:1:%[1]d::1 metric 20%[1]d
		fi`, n, name))
	m.uplinks = append(m.uplinks, name)
}

func secondUplink(m *plantedMachine) { m.addUplink("eth0", 20) }

func uplinkCalledTun0(m *plantedMachine) {
	m.shell(`ip link set wifi down; ip link set wifi name tun0 up; ip address add 2001:db8:1:2::a1/64 dev tun0
		ip route add default via 192.168.1.1; ip route add default via 2001:db8:1:2::1`)
	m.uplinks = []string{"tun0"}
}

func withoutIPv6(m *plantedMachine) {
	m.shell("sysctl -q net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1")
}

// containerNetwork is Docker's default one: a bridge, forwarding and NAT.
func containerNetwork(m *plantedMachine) {
	var err error
	m.container, err = m.AddHost("container")
	expect.NoError(m.tb, err)
	expect.NoError(m.tb, errors.Join(
		sandbox.Link(m.Device, "veth1", m.container, "eth0"),
		m.container.IP("address add 172.17.0.2/16 dev eth0", "route add default via 172.17.0.1"),
	))
	m.shell(`ip link add docker0 up type bridge; ip link set veth1 master docker0; ip address add 172.17.0.1/16 dev docker0
		sysctl -q net.ipv4.ip_forward=1
		iptables-nft -t nat -A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE`)
	expect.Eventually(m.tb, "the bridge is up", func() bool { return strings.Contains(m.shell("ip link show docker0"), "state UP") })
}

// resolverOverTLS makes the public resolver answer on port 853 too.
func resolverOverTLS(m *plantedMachine) {
	files, err := m.authority.Issue(m.PublicResolver.Dir, "dns.example")
	expect.NoError(m.tb, err)
	path := m.writeFile(m.PublicResolver, "tls.conf", fmt.Sprintf(`server:
		interface: 198.18.53.53@853
		tls-service-pem: %s
		tls-service-key: %s
		access-control: 0.0.0.0/0 allow
		local-zone: "." static
		%s`, files.Certificate, files.Key, unboundAsItIsStarted))
	_, err = m.PublicResolver.Start("start of service", "unbound", "-d", "-c", path)
	expect.NoError(m.tb, err)
}

const unboundAsItIsStarted = `username: ""
	chroot: ""
	directory: ""
	pidfile: ""
	use-syslog: no
	module-config: "iterator"
`

// addCgroup makes an empty group, and shows the hierarchy to the device where nft looks for it.
// No namespace holds a cgroup, so this one has a name of its own and is removed after the device's processes.
func (m *plantedMachine) addCgroup() {
	mounts, _ := exec.Command("findmnt", "--noheadings", "--first-only", "--types", "cgroup2", "--output", "TARGET").Output()
	hierarchy := strings.TrimSpace(string(mounts))
	if hierarchy == "" {
		m.Close()
		m.tb.Skip("cgroup2 is not mounted")
	}
	dir, err := os.MkdirTemp(hierarchy, "dyetrace-split-")
	if err != nil {
		m.Close()
		m.tb.Skip(err)
	}
	m.tb.Cleanup(func() { expect.Eventually(m.tb, "the cgroup is removed", func() bool { return os.Remove(dir) == nil }) })
	m.cgroup = filepath.Base(dir)
	m.shell("chmod 755 " + dir + "; mount --bind " + hierarchy + " /sys/fs/cgroup")
}

// plantedVPN is a VPN client with its server.
type plantedVPN struct {
	// link is the tunnel's interface, and program the process that carries it.
	link, program string
	// flow is the tunnel's own traffic, as the router logs it.
	flow    string
	connect func(*plantedMachine)
}

func (m *plantedMachine) awaitTunnel() {
	expect.Eventually(m.tb, "the tunnel's resolver answers", func() bool {
		return m.Device.Run("dig", "@10.64.0.1", "+tries=1", "+time=1", ".", "SOA") == nil
	})
}

const (
	bothTunnelAddresses = "Address = 10.64.0.2/32, fd64::2/128\n"
	ipv4TunnelAddress   = "Address = 10.64.0.2/32\n"
	everyNetwork        = "0.0.0.0/0, ::/0"
)

// wireGuardFileOnly starts the server and writes the client's file, but leaves the client disconnected.
func wireGuardFileOnly(link, settings, allowed string) plantedVPN {
	return plantedVPN{link: link, program: "wireguard-go", flow: "198.18.7.7 udp 51820", connect: func(m *plantedMachine) {
		keys, err := simnet.NewWireGuardKeys()
		expect.NoError(m.tb, err)
		expect.NoError(m.tb, simnet.UsualWireGuard.Serve(m.vpnServer, keys))
		encode := base64.StdEncoding.EncodeToString
		m.writeFile(m.Device, link+".conf", fmt.Sprintf(
			"[Interface]\nPrivateKey = %s\n%s\n[Peer]\nPublicKey = %s\nAllowedIPs = %s\nEndpoint = 198.18.7.7:51820\n",
			encode(keys.Device.Bytes()), settings, encode(keys.Server.PublicKey().Bytes()), allowed))
	}}
}

// wgQuickUp has wg-quick use wireguard-go on every kernel, so that there is a process to kill.
const wgQuickUp = `(
	ip() { if [ "$*" = "link add $TUNNEL type wireguard" ]; then wireguard-go "$TUNNEL"; else command ip "$@"; fi; }
	export -f ip; export TUNNEL
	wg-quick up "./$TUNNEL.conf"
)
`

func wgQuick(link, settings, allowed string) plantedVPN {
	vpn := wireGuardFileOnly(link, settings, allowed)
	prepare := vpn.connect
	vpn.connect = func(m *plantedMachine) {
		prepare(m)
		m.shell(wgQuickUp)
		m.awaitTunnel()
	}
	return vpn
}

// openVPNOver routes by two /1 routes, and a host route to the server.
func openVPNOver(protocol string) plantedVPN {
	start := func(m *plantedMachine, host *sandbox.Host, settings string) {
		files, err := m.authority.Issue(host.Dir, host.Name)
		expect.NoError(m.tb, err)
		path := m.writeFile(host, "openvpn.conf", fmt.Sprintf(
			"%s\nproto %s\ndev tun0\nverb 3\nignore-unknown-option disable-dco\ndisable-dco\nca %s\ncert %s\nkey %s\n",
			settings, protocol, files.Authority, files.Certificate, files.Key))
		_, err = host.Start("Initialization Sequence Completed", "openvpn", "--config", path)
		expect.NoError(m.tb, err)
	}
	return plantedVPN{link: "tun0", program: "openvpn", flow: "198.18.7.7 " + protocol + " 1194", connect: func(m *plantedMachine) {
		start(m, m.vpnServer, `dh none
			topology subnet
			server 10.64.0.0 255.255.255.0
			server-ipv6 fd64::/64
			push "redirect-gateway def1 ipv6"`)
		start(m, m.Device, "client\nnobind\nremote 198.18.7.7 1194")
		m.awaitTunnel()
	}}
}

// socatTunnel stands for a VPN program that dyetrace has never heard of. It takes over by plain default routes, ahead of the uplink's.
func socatTunnel() plantedVPN {
	return plantedVPN{link: "corp", program: "socat", flow: "198.18.7.7 udp 4500", connect: func(m *plantedMachine) {
		const device = "TUN:%s/24,tun-name=corp,iff-no-pi,iff-up"
		_, err := m.vpnServer.Start("listening on", "socat", "-d", "-d", fmt.Sprintf(device, "10.64.0.1"), "UDP4-LISTEN:4500")
		expect.NoError(m.tb, err)
		_, err = m.Device.Start("starting data transfer", "socat", "-d", "-d", fmt.Sprintf(device, "10.64.0.2"), "UDP4:198.18.7.7:4500")
		expect.NoError(m.tb, err)
		expect.NoError(m.tb, m.vpnServer.IP("address add fd64::1/64 dev corp"))
		m.shell(`ip address add fd64::2/64 dev corp; ip route add 198.18.7.7 via 192.168.1.1
			ip route delete default; ip route add default via 192.168.1.1 metric 600
			ip route add default dev corp metric 50; ip -6 route add default dev corp metric 50`)
		m.awaitTunnel()
	}}
}
