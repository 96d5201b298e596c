package audit

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/replica"
	"dyetrace/internal/netsim/process"
)

func (e *evidence) collect(ctx context.Context) error {
	router, err := network.NewRouter(e.state)
	if err != nil {
		return err
	}
	defer router.Close()
	prober, err := probe.Open(e.state, probe.Options{Helper: e.options.Helper})
	if err != nil {
		e.limit = lackOfRights("Without root, the audit cannot see the packets or read the firewall.")
		return e.collectPlainly(ctx, router)
	}
	defer prober.Close()
	e.sawPackets = true
	e.user = e.ordinaryUser()
	e.readFirewall(ctx)
	e.wakeTunnels(prober)
	if err := e.planAll(ctx, router); err != nil {
		return err
	}
	machine := &carefulSender{live: prober, rewritesHopLimit: e.listing.RewritesHopLimit()}
	if e.limit == nil && (!e.options.OnlyOwnTraffic || machine.rewritesHopLimit) {
		machine.copy = e.makeCopy()
	}
	if machine.copy != nil {
		defer machine.copy.Close()
	}
	send(machine, e.presentTrials()...)
	e.doubtRoutesToPossibleServers()
	e.followStubs(ctx, prober, machine)
	if machine.copy != nil && !e.options.OnlyOwnTraffic && e.vpn() != nil && ctx.Err() == nil {
		e.compareWith(machine.copy)
		e.rehearsal.scenes = e.rehearse(machine.copy)
	}
	return nil
}

func lackOfRights(cause string) *obstacle {
	if os.Geteuid() != 0 {
		return &obstacle{cause, RootFix}
	}
	return &obstacle{cause, "In a container, start it with: --cap-add NET_ADMIN --cap-add NET_RAW --cap-add SYS_ADMIN"}
}

// ordinaryUser is the person behind sudo. If root itself asks, it is a user whom no rule treats specially.
func (e *evidence) ordinaryUser() uint32 {
	own := uint32(os.Geteuid())
	if own != 0 || e.options.OnlyOwnTraffic {
		return own
	}
	person, err := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	if err != nil || person == 0 {
		person = stranger
	}
	if !firewall.MayActAs(uint32(person)) { // A user namespace may hold no user but root.
		return own
	}
	return uint32(person)
}

func (e *evidence) readFirewall(ctx context.Context) {
	// The firewall's programs are in folders that only root's own shell may have in its path.
	if _, err := exec.LookPath("nft"); err != nil {
		_ = os.Setenv("PATH", os.Getenv("PATH")+string(filepath.ListSeparator)+"/usr/sbin:/sbin")
	}
	var err error
	e.listing, err = firewall.ListToCopy(func(program string, args ...string) (string, error) {
		return process.Output(ctx, &process.Local{}, program, args...)
	})
	if err != nil {
		e.listing = firewall.Listing{}
		e.limit = lackOfRights(fmt.Sprintf("The firewall could not be read: %v.", err))
		if _, missing := exec.LookPath("nft"); missing != nil {
			e.limit.fix = "Install nftables, and iptables if you use it."
		}
	}
	e.obstacles = replica.Obstacles(e.state, e.listing)
}

const (
	// serverWait is for a tunnel's program to pass a probe on, and handshakeWait for a distant server to answer.
	serverWait    = 500 * time.Millisecond
	handshakeWait = 2 * time.Second
)

// wakeTunnels sends a probe toward the internet. That makes an idle WireGuard shake hands, and shows where other tunnels send.
func (e *evidence) wakeTunnels(prober *probe.Prober) {
	for i := range e.state.Tunnels {
		tunnel := &e.state.Tunnels[i]
		lacksServer := len(tunnel.Servers) == 0 && len(tunnel.Ports) > 0
		if !lacksServer && !tunnel.IsSilent() {
			continue
		}
		noteServer := func(frame capture.Frame) {
			packet, _ := frame.Decode()
			isOwn := !frame.Inbound && packet.Protocol == "UDP" && slices.Contains(tunnel.Ports, packet.Source.Port())
			if isOwn && frame.Interface != tunnel.Link && !e.state.IsOwn(packet.Destination.Addr()) {
				tunnel.AddServer(firewall.UDP, packet.Destination)
			}
		}
		if !prober.Poke(e.probesInto(tunnel.Link)) {
			continue
		}
		began := time.Now()
		_ = prober.Watch(noteServer, func() bool { // If this fails, the server stays unknown.
			if lacksServer {
				return len(tunnel.Servers) > 0 || time.Since(began) > serverWait
			}
			tunnel.ReadWireGuard()
			return !tunnel.IsSilent() || time.Since(began) > handshakeWait
		})
	}
	e.guessServers()
	e.state.FindUplinks()
}

// probesInto returns one for each family in which a tunnel has a route toward the targets.
func (e *evidence) probesInto(tunnel string) (probes []probe.Probe) {
	for _, target := range e.targets {
		if slices.ContainsFunc(e.state.Routes, func(r network.Route) bool { return r.Link == tunnel && r.Destination.Contains(target) }) {
			p := e.ordinary(udpTo(target, firewall.UsualPort))
			p.Device = tunnel
			probes = append(probes, p)
		}
	}
	return probes
}

func (e *evidence) planAll(ctx context.Context, router *network.Router) error {
	if e.limit == nil && !e.options.OnlyOwnTraffic {
		var err error
		e.plan, err = firewall.NewPlan(e.listing, e.machineForPlan(), mostOpenings)
		if err != nil {
			e.limit = &obstacle{cause: fmt.Sprintf("The firewall could not be followed: %v.", err)}
		}
	}
	e.packets = e.sortOpenings(e.plan)
	if e.limit != nil {
		e.packets.special = e.plainPackets().special
	}
	if err := e.planTraffic(router); err != nil {
		return err
	}
	e.planLookups(ctx)
	if e.limit != nil || e.options.OnlyOwnTraffic {
		return nil
	}
	return e.planSenders()
}

func (e *evidence) machineForPlan() firewall.Machine {
	return firewall.Machine{
		Uplinks:         append(e.state.NamesOf(network.RoleUplink), e.nameOfNewUplink()),
		Targets:         slices.Concat(e.targets, e.serverAddresses()),
		Local:           e.state.LANs(),
		Tunnels:         e.state.Servers(),
		StopAtRouter:    true,
		AnySender:       true,
		MayChangeServer: true,
	}
}

// serverAddresses returns a few, since a mesh may have thousands of peers.
func (e *evidence) serverAddresses() (addresses []netip.Addr) {
	const most = 4
	for _, flow := range e.state.Servers() {
		addr := flow.Server.Addr()
		if firewall.IsOnInternet(addr) && !slices.Contains(addresses, addr) && len(addresses) < most {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// nameOfNewUplink is that of a tethered phone, and one that no rule names.
func (e *evidence) nameOfNewUplink() string {
	for i := 0; ; i++ {
		name := fmt.Sprint("usb", i)
		if e.state.Link(name).Name == "" && !e.listing.Mentions(name) {
			return name
		}
	}
}

func (e *evidence) makeCopy() *replica.Copy {
	made, err := replica.New(e.state, e.listing, e.options.Helper)
	if err != nil {
		e.rehearsal.obstacle = &obstacle{cause: fmt.Sprintf("The machine could not be copied: %v.", err)}
		if network.IsRefusal(err) {
			e.rehearsal.obstacle = lackOfRights(e.rehearsal.obstacle.cause)
		}
	}
	return made
}

// carefulSender sends on the machine itself, but takes the copy's word for each probe that would not end at the first router.
type carefulSender struct {
	live             probe.Sender
	copy             *replica.Copy
	rewritesHopLimit bool
}

// isSafe judges a probe by what it did on the copy.
func (s *carefulSender) isSafe(copied probe.Result) bool {
	if s.rewritesHopLimit {
		return copied.Fate == probe.Stopped || copied.Fate == probe.Tunnelled
	}
	// The router answers a probe with an error that quotes it. An error for a tunnel's address would go out to the internet.
	hasSource := func(tunnel network.Link) bool {
		return slices.ContainsFunc(tunnel.Addresses, func(own netip.Prefix) bool { return own.Addr() == copied.From })
	}
	return copied.Fate != probe.Escaped || !slices.ContainsFunc(s.copy.State.LinksOf(network.RoleTunnel), hasSource)
}

func (s *carefulSender) Send(probes []probe.Probe) []probe.Result {
	switch {
	case s.copy == nil && s.rewritesHopLimit:
		return probe.AllUntried(probes, "a firewall rule raises the hop limit, so a probe would not have stopped at your router")
	case s.copy == nil:
		return s.live.Send(probes)
	}
	results := s.copy.Send(probes)
	var safe []probe.Probe
	var places []int
	for i, result := range results {
		if s.isSafe(result) {
			safe = append(safe, probes[i])
			places = append(places, i)
		}
	}
	for i, result := range s.live.Send(safe) {
		results[places[i]] = result
	}
	return results
}
