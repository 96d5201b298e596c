package prober

import (
	"context"
	"encoding/csv"
	"errors"
	"io"
	"maps"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/dye"
)

const (
	beat = time.Millisecond
	// These are in beats. Only a UDP stream is cheap enough for every one.
	queryEvery, sweepEvery, flowEvery, pingEvery = 4, 4, 10, 50

	// earlierPort is the same for controls and probes, which makes the second go on with the first's flow.
	earlierPort = 9999
	// As with HTTPS, a SYN is known by its source port.
	firstControlKnock, firstProbeKnock, knockPorts = 5000, 30000, 2600
)

// Run probes until ctx ends. It writes a probe log, whose header shows that it has begun.
func Run(ctx context.Context, job Job, output io.Writer) error {
	log := csv.NewWriter(output)
	begin := func() {
		_ = log.Write(bundle.ProbeHeader()) // Error reports it
		log.Flush()
	}
	run := runExchanges
	if job.Pulse {
		run = runPulse
	}
	err := run(ctx, job, log, begin)
	log.Flush()
	return errors.Join(err, log.Error())
}

// hurry puts every thread ahead of ordinary processes, if the user may do that.
// Without that, a busy machine stalls the pulse for tens of milliseconds.
// Go's threads spin while they wait for each other, so all must have the one priority, and take turns.
func hurry() {
	for done := map[string]bool{}; ; {
		threads, _ := os.ReadDir("/proc/self/task")
		before := len(done)
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_RR, Priority: 1}, 0)
			done[thread.Name()] = true
		}
		if len(done) == before { // none was started meanwhile, and later ones inherit it
			return
		}
	}
}

// The ports of a sweep. The tunnels' own and DHCP's are not among them, since firewalls have to let those out.
var (
	sweptTCP = []uint16{22, 25, 53, 80, 443, 853, 993, 8080}
	sweptUDP = []uint16{53, 123, 443, 500, 853, 4500}
)

type pulse struct {
	Job
	log     *csv.Writer
	sockets map[dye.Stream]socket // those of DNS4 and DNS6 stand for the two families
	held    map[dye.Stream]bool
}

func (p *pulse) device(stream dye.Stream) string {
	if stream.IsBound() {
		return p.Uplink
	}
	return ""
}

func (p *pulse) open(stream dye.Stream) (socket, error) {
	switch stream {
	case dye.Ping4:
		return openSocket(true, unix.SOCK_RAW, unix.IPPROTO_ICMP, "", 0)
	case dye.Ping6:
		return openSocket(false, unix.SOCK_RAW, unix.IPPROTO_ICMPV6, "", 0)
	case dye.Earlier4, dye.Earlier6:
		return openSocket(stream.Family() == 4, unix.SOCK_DGRAM, 0, "", earlierPort)
	}
	return openSocket(stream.Family() == 4 || stream == dye.DNS4, unix.SOCK_DGRAM, 0, p.device(stream), 0)
}

// The sockets last as long as the process.
func runPulse(ctx context.Context, job Job, log *csv.Writer, begin func()) (err error) {
	p := &pulse{Job: job, log: log, sockets: map[dye.Stream]socket{}, held: map[dye.Stream]bool{}}
	streams := slices.Sorted(maps.Keys(job.Targets))
	for _, stream := range streams {
		if p.sockets[stream], err = p.open(stream); err != nil {
			return err
		}
	}
	every := map[dye.Kind]int{dye.UDP: 1, dye.Sweep: sweepEvery, dye.Flow: flowEvery, dye.Ping: pingEvery}
	runtime.LockOSThread()
	hurry()
	begin()
	for count, next := 0, time.Now(); ctx.Err() == nil; count++ {
		for _, stream := range streams {
			if beats := every[stream.Kind()]; beats > 0 && count%beats == 0 {
				p.probe(dye.ID{Stream: stream, Number: p.First + count/beats})
			}
		}
		if count%queryEvery == 0 {
			p.query(count / queryEvery)
		}
		// After a stall it goes on from the present, since a burst would show nothing.
		if next = next.Add(beat); time.Until(next) <= 0 {
			next = time.Now().Add(beat / 2)
		}
		wait := unix.NsecToTimespec(int64(time.Until(next))) // Go's own timers are too coarse
		_ = unix.Nanosleep(&wait, nil)
	}
	return nil
}

func (p *pulse) probe(id dye.ID) {
	from, to, label := p.sockets[id.Stream], p.Targets[id.Stream], id.Label(p.Token)
	payload := func(class stun.MessageClass) []byte {
		return stun.MustBuild(stun.NewType(stun.MethodBinding, class), stun.NewUsername(label)).Raw
	}
	switch turn := id.Number % (len(sweptTCP) + len(sweptUDP)); id.Stream.Kind() {
	case dye.Flow:
		if (id.Stream == dye.Held4 || id.Stream == dye.Held6) && !p.held[id.Stream] {
			p.held[id.Stream] = unix.Connect(int(from), sockaddr(to)) == nil
		}
		p.send(id, from, payload(stun.ClassRequest), to)
	case dye.Ping:
		kind := map[int]icmp.Type{4: ipv4.ICMPTypeEcho, 6: ipv6.ICMPTypeEchoRequest}[id.Stream.Family()]
		echo, _ := (&icmp.Message{Type: kind, Body: &icmp.Echo{Seq: id.Number, Data: []byte(label)}}).Marshal(nil)
		p.send(id, from, echo, netip.AddrPortFrom(to.Addr(), 0))
	case dye.Sweep:
		if turn >= len(sweptTCP) {
			p.send(id, from, payload(stun.ClassIndication), netip.AddrPortFrom(to.Addr(), sweptUDP[turn-len(sweptTCP)]))
			return
		}
		probe := bundle.Probe{Time: time.Now(), Control: p.Control, ID: id, Port: firstProbeKnock}
		if p.Control {
			probe.Port = firstControlKnock
		}
		probe.Port += uint16((2*id.Number + id.Stream.Family()/6) % knockPorts)
		probe.Result = resultOf(knock(netip.AddrPortFrom(to.Addr(), sweptTCP[turn]), p.device(id.Stream), probe.Port))
		_ = p.log.Write(probe.Fields())
	default:
		p.send(id, from, payload(stun.ClassIndication), to)
	}
}

// query asks the system's name server directly, and in turn for A and AAAA. Nobody
// reads the answer.
func (p *pulse) query(count int) {
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	servers := NameServers(string(resolvConf))
	if len(servers) == 0 {
		return
	}
	id, kind, server := dye.ID{Stream: dye.DNS4, Number: p.First + count/2}, dns.TypeA, servers[0]
	if count%2 == 1 {
		id.Stream, kind, server = dye.DNS6, dns.TypeAAAA, servers[max(0, slices.IndexFunc(servers, netip.Addr.Is6))]
	}
	from := p.sockets[dye.DNS6]
	if server.Is4() {
		from = p.sockets[dye.DNS4]
	}
	if packed, err := new(dns.Msg).SetQuestion(p.name(id)+".", kind).Pack(); err == nil {
		p.send(id, from, packed, netip.AddrPortFrom(server, 53))
	}
}

func (p *pulse) send(id dye.ID, from socket, payload []byte, to netip.AddrPort) {
	probe := bundle.Probe{Time: time.Now(), Control: p.Control, ID: id}
	probe.Result = resultOf(from.send(payload, to))
	_ = p.log.Write(probe.Fields())
}
