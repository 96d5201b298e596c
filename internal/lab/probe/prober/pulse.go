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
	"syscall"
	"time"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/netsim/process"
)

const (
	beat = time.Millisecond
	// These are in beats. Only a UDP stream is cheap enough for every one.
	queryEvery = 4
	sweepEvery = 4
	flowEvery  = 10
	pingEvery  = 50

	// earlierPort is the same for controls and probes, so that the probes continue the flow that the controls opened.
	earlierPort = 9999
	// As with HTTPS, a SYN is known by its source port.
	firstControlSYNPort = 5000
	firstProbeSYNPort   = 30000
	synPortCount        = 2600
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
	} else if job.Openings != "" {
		run = runOpenings
	}
	err := run(ctx, job, log, begin)
	log.Flush()
	return errors.Join(err, log.Error())
}

// The ports of a sweep. Any other that the firewall's rules name is probed as an opening.
var (
	sweptTCP = []uint16{22, 25, 53, 80, 443, 853, 993, 8080}
	sweptUDP = []uint16{53, 123, 443, 500, 853, 4500}
)

// stack is how probes are handed to the system.
type stack interface {
	// open binds to a device and a port where those are given.
	open(ipv4 bool, device string, port uint16) (socket, error)
	openPing(ipv4 bool) (socket, error)
	// sendSYN sends one SYN, and gives the connection up.
	sendSYN(to netip.AddrPort, device string, from uint16) error
}

// socket does not block. Until it is held, each packet is routed afresh and takes its source from there.
type socket interface {
	send(payload []byte, to netip.AddrPort) error
	hold(to netip.AddrPort) error
}

type pulse struct {
	Job
	stack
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

func (p *pulse) openFor(stream dye.Stream) (socket, error) {
	switch stream {
	case dye.Ping4, dye.Ping6:
		return p.openPing(stream == dye.Ping4)
	case dye.Earlier4, dye.Earlier6:
		return p.open(stream.Family() == 4, "", earlierPort)
	}
	return p.open(stream.Family() == 4 || stream == dye.DNS4, p.device(stream), 0)
}

// The sockets last as long as the process.
func runPulse(ctx context.Context, job Job, log *csv.Writer, begin func()) (err error) {
	p := &pulse{Job: job, stack: nativeStack(), log: log, sockets: map[dye.Stream]socket{}, held: map[dye.Stream]bool{}}
	if job.Portable {
		p.stack = portableStack{}
	}
	streams := slices.Sorted(maps.Keys(job.Targets))
	for _, stream := range streams {
		// Pings take privileges, and a kernel may lack IPv6. The judge finds what is missing.
		p.sockets[stream], err = p.openFor(stream)
		if err != nil && stream.Kind() != dye.Ping && stream.Family() != 6 && stream != dye.DNS6 {
			return err
		} else if err != nil {
			p.sockets[stream] = failedSocket{err}
		}
	}
	runtime.LockOSThread()
	process.RaisePriority()
	begin()
	next := time.Now()
	for count := 0; ctx.Err() == nil; count++ {
		for _, stream := range streams {
			beats := beatsBetween(stream.Kind())
			if beats > 0 && count%beats == 0 {
				p.probe(dye.ID{Stream: stream, Number: p.First + count/beats})
			}
		}
		if count%queryEvery == 0 {
			p.query(count / queryEvery)
		}
		// After a stall it goes on from the present, since a burst would show nothing.
		next = next.Add(beat)
		if time.Until(next) <= 0 {
			next = time.Now().Add(beat / 2)
		}
		process.PreciseSleep(time.Until(next))
	}
	return nil
}

// beatsBetween returns 0 for a kind of probe that has no fixed place in the pulse.
func beatsBetween(kind dye.Kind) int {
	switch kind {
	case dye.UDP:
		return 1
	case dye.Sweep:
		return sweepEvery
	case dye.Flow:
		return flowEvery
	case dye.Ping:
		return pingEvery
	}
	return 0
}

func (p *pulse) probe(id dye.ID) {
	from := p.sockets[id.Stream]
	to := p.Targets[id.Stream]
	label := id.Label(p.Token)
	payload := func(class stun.MessageClass) []byte {
		return stun.MustBuild(stun.NewType(stun.MethodBinding, class), stun.NewUsername(label)).Raw
	}
	turn := id.Number % (len(sweptTCP) + len(sweptUDP))
	switch id.Stream.Kind() {
	case dye.Flow:
		if (id.Stream == dye.Held4 || id.Stream == dye.Held6) && !p.held[id.Stream] {
			p.held[id.Stream] = from.hold(to) == nil
		}
		p.send(id, from, payload(stun.ClassRequest), to)
	case dye.Ping:
		var kind icmp.Type = ipv6.ICMPTypeEchoRequest
		if id.Stream.Family() == 4 {
			kind = ipv4.ICMPTypeEcho
		}
		echo, _ := (&icmp.Message{Type: kind, Body: &icmp.Echo{Seq: id.Number, Data: []byte(label)}}).Marshal(nil)
		p.send(id, from, echo, netip.AddrPortFrom(to.Addr(), 0))
	case dye.Sweep:
		if turn >= len(sweptTCP) {
			p.send(id, from, payload(stun.ClassIndication), netip.AddrPortFrom(to.Addr(), sweptUDP[turn-len(sweptTCP)]))
			return
		}
		probe := bundle.Probe{Time: time.Now(), Control: p.Control, ID: id, Port: firstProbeSYNPort}
		if p.Control {
			probe.Port = firstControlSYNPort
		}
		probe.Port += uint16((2*id.Number + id.Stream.Family()/6) % synPortCount)
		probe.Result = resultOf(p.sendSYN(netip.AddrPortFrom(to.Addr(), sweptTCP[turn]), p.device(id.Stream), probe.Port))
		_ = p.log.Write(probe.Fields())
	default:
		p.send(id, from, payload(stun.ClassIndication), to)
	}
}

// query asks the system's name server directly, and in turn for A and AAAA. Nobody
// reads the answer.
func (p *pulse) query(count int) {
	servers := systemNameServers(p.Targets[dye.UDP4].Addr())
	if len(servers) == 0 {
		return
	}
	id := dye.ID{Stream: dye.DNS4, Number: p.First + count/2}
	kind := dns.TypeA
	server := servers[0]
	if count%2 == 1 {
		id.Stream = dye.DNS6
		kind = dns.TypeAAAA
		server = servers[max(0, slices.IndexFunc(servers, netip.Addr.Is6))]
	}
	from := p.sockets[dye.DNS6]
	if server.Is4() {
		from = p.sockets[dye.DNS4]
	}
	if packed, err := new(dns.Msg).SetQuestion(p.name(id)+".", kind).Pack(); err == nil {
		p.send(id, from, packed, netip.AddrPortFrom(server, 53))
	}
}

type failedSocket struct{ err error }

func (f failedSocket) send([]byte, netip.AddrPort) error { return f.err }
func (f failedSocket) hold(netip.AddrPort) error         { return f.err }

const winsockNoBuffers = 10055

func resultOf(err error) string {
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil, errors.Is(err, syscall.EINPROGRESS):
		return bundle.Sent
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM),
		errors.Is(err, os.ErrDeadlineExceeded), errno == winsockNoBuffers:
		return bundle.Busy
	case isErrno:
		return errno.Error()
	}
	return err.Error()
}

func (p *pulse) send(id dye.ID, from socket, payload []byte, to netip.AddrPort) {
	probe := bundle.Probe{Time: time.Now(), Control: p.Control, ID: id}
	probe.Result = resultOf(from.send(payload, to))
	_ = p.log.Write(probe.Fields())
}
