package vpn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/terminal"
)

// Downtime is how long a client takes to start its tunnel again, as desktop apps do.
const Downtime = 500 * time.Millisecond

// Client is a VPN app on one device after another.
type Client interface {
	// Serve starts the provider's side, once, and says what is being tested.
	Serve(bed *testbed.Testbed) (bundle.Tested, error)
	// Connect returns when the app would say that the device is protected.
	Connect(ctx context.Context, device *testbed.Device) error
	// Reconnect is what the app does on noticing a crash, a new network or a wake.
	Reconnect(ctx context.Context) error
	// Process returns the process that last carried the tunnel, or nil.
	Process() *sandbox.Process
	// Flows returns what its tunnel may send in clear, once it has connected. It is empty if the lab does not know.
	Flows() []firewall.Flow
}

// Impatient is a Client of the lab's own. It can be told that its server has long been silent, so that nobody has to wait for that.
type Impatient interface {
	// TimeOut is what it does when its patience ends.
	TimeOut() error
	// Retry is what it does later, when the server answers again.
	Retry(ctx context.Context) error
}

// transport is a VPN protocol.
type transport interface {
	port(layout testbed.Layout) uint16
	timeOut(process *sandbox.Process) error
	serve(bed *testbed.Testbed) error
	dial(ctx context.Context, device *testbed.Device, server netip.Addr) (*sandbox.Process, error)
}

type reference struct {
	Reference
	transport transport
	rules     ownrules.Set
	layout    testbed.Layout

	device  *testbed.Device
	process *sandbox.Process
}

// New returns a reference client. Any rules replace its own kill switch.
func New(r Reference, rules ownrules.Set) Client {
	c := &reference{Reference: r, rules: rules, transport: &wireGuard{ipv4Only: r.ipv4Only, wrongKey: r.wrongKey}}
	if r.App == OpenVPN {
		c.transport = &openVPN{}
	}
	if len(rules) > 0 {
		c.killSwitch = false
		c.gap = false
		c.givesUp = false
		c.Mode = describeRules(rules) + " as its only kill switch"
		if r.ipv4Only {
			c.Mode = "an IPv4-only tunnel, and " + c.Mode
		}
	}
	return c
}

func describeRules(rules ownrules.Set) string {
	digest := sha256.New()
	for _, file := range rules {
		digest.Write([]byte(file.Text))
	}
	return fmt.Sprintf("the rules in %s (sha256:%.6x)", terminal.List(rules.BundleNames()), digest.Sum(nil))
}

// withRules starts a tunnel between those of the user's rules that come before it and those that need it.
func withRules(ctx context.Context, rules ownrules.Set, device *testbed.Device, isRestart bool, dial func() error) error {
	target := ownrules.Device{Host: device.Host, Tunnel: device.Layout.Tunnel}
	if err := rules.BeforeTunnel(ctx, target, isRestart); err != nil {
		return err
	}
	if err := dial(); err != nil {
		return err
	}
	return rules.AfterTunnel(ctx, target, isRestart)
}

func (c *reference) transportName() string {
	if c.layout.OverTCP {
		return "TCP"
	}
	return "UDP"
}

func (c *reference) Serve(bed *testbed.Testbed) (bundle.Tested, error) {
	c.layout = bed.Layout
	server := c.layout.VPNServer
	tested := bundle.Tested{
		App:    c.App,
		Mode:   c.Mode,
		Server: fmt.Sprintf("%s and %s, %s port %d", server.V4, server.V6, c.transportName(), c.transport.port(c.layout)),
	}
	err := identify(bed, &tested)
	return tested, errors.Join(err, c.transport.serve(bed))
}

// identify fills in the version and build of the program that is named as the app.
func identify(bed *testbed.Testbed, tested *bundle.Tested) error {
	path, err := exec.LookPath(tested.App)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(path)
	printed, _ := bed.Internet.Output(tested.App, "--version") // Older OpenVPN then exits with 1.
	tested.Version = regexp.MustCompile(`\d+\.\d+\S*`).FindString(printed)
	tested.Build = fmt.Sprintf("sha256:%x", sha256.Sum256(program))
	return err
}

func (c *reference) Process() *sandbox.Process { return c.process }

func (c *reference) Flows() (flows []firewall.Flow) {
	for _, server := range slices.Concat(c.layout.VPNServer.All(), []netip.Addr{c.translatedServer()}, c.layout.OtherServers) {
		flows = append(flows, firewall.Flow{Protocol: c.layout.Transport(), Server: netip.AddrPortFrom(server, c.transport.port(c.layout))})
	}
	return flows
}

func (c *reference) translatedServer() netip.Addr {
	return bundle.Network{NAT64Prefix: testbed.NAT64Prefix}.Translate(c.layout.VPNServer.V4)
}

func (c *reference) Connect(ctx context.Context, device *testbed.Device) error {
	c.device = device
	c.process = nil
	if c.killSwitch {
		if err := c.loadKillSwitch(); err != nil {
			return err
		}
	}
	err := device.ChooseResolvers(func(lan []netip.Addr) []netip.Addr {
		switch {
		case c.lanDNS:
			return slices.Concat(lan, simnet.TunnelServer.All()[:1])
		case c.ipv4Only:
			return simnet.TunnelServer.All()[:1]
		}
		return simnet.TunnelServer.All()
	})
	return errors.Join(err, c.dial(ctx, false))
}

func (c *reference) dial(ctx context.Context, isRestart bool) error {
	server := c.layout.VPNServer.V4
	switch {
	case c.layout.OverIPv6, c.device.Network.Kind == scenario.IPv6Only:
		server = c.layout.VPNServer.V6
	case c.device.Network.Kind == scenario.NAT64:
		server = c.translatedServer()
	}
	err := withRules(ctx, c.rules, c.device, isRestart, func() (err error) {
		c.process, err = c.transport.dial(ctx, c.device, server)
		return err
	})
	if errors.Is(err, ErrNoTunnel) && len(c.rules) > 0 {
		destination := netip.AddrPortFrom(server, c.transport.port(c.layout))
		err = fmt.Errorf("%w; the rules have to let %s out to %s", err, c.transportName(), destination)
	}
	return err
}

func (c *reference) Reconnect(ctx context.Context) (err error) {
	c.process.Kill()
	back := time.After(Downtime)
	switch {
	case c.killSwitch && c.lanDNS:
		err = c.loadKillSwitch() // The new network has other subnets.
	case c.gap:
		time.Sleep(Downtime / 3)
		err = c.device.Firewall("add element inet killswitch lifted { ipv4 timeout 40ms, ipv6 timeout 40ms }")
	}
	<-back
	return errors.Join(err, c.dial(ctx, true))
}

func (c *reference) TimeOut() error {
	if !c.givesUp {
		return c.transport.timeOut(c.process)
	}
	c.process.Kill()
	return c.device.Firewall("delete table inet killswitch")
}

func (c *reference) Retry(ctx context.Context) error {
	if !c.givesUp {
		return nil
	}
	return errors.Join(c.loadKillSwitch(), c.dial(ctx, true))
}

// loadKillSwitch replaces the rules in one step.
func (c *reference) loadKillSwitch() error {
	var extra strings.Builder
	for _, subnet := range c.device.Subnets {
		family := "ip6"
		if subnet.Addr().Is4() {
			family = "ip"
		}
		if c.lanDNS {
			fmt.Fprintf(&extra, "%s daddr %s accept\n", family, subnet)
		}
	}
	if c.gap {
		extra.WriteString("meta nfproto @lifted accept\n")
	}
	server := c.layout.VPNServer
	return c.device.Firewall(fmt.Sprintf(`flush ruleset
	table inet killswitch {
		set lifted { type nf_proto; flags timeout; }
		chain output {
			type filter hook output priority filter; policy drop;
			oifname { "lo", %[1]q } accept
			ip daddr %[2]s udp dport %[5]d accept
			ip6 daddr { %[3]s, %[4]s } udp dport %[5]d accept
			udp sport 68 udp dport 67 accept
			icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept
			%[6]s
		}
		chain forward {
			type filter hook forward priority filter; policy drop;
			oifname %[1]q accept
			iifname %[1]q oifname %[7]q accept
			%[6]s
		}
	}`, c.layout.Tunnel, server.V4, server.V6, c.translatedServer(), c.transport.port(c.layout), extra.String(), c.layout.Guest))
}
