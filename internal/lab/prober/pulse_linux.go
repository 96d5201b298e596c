package prober

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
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
	"golang.org/x/sys/unix"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/dye"
)

const (
	beat = time.Millisecond
	// queryEvery is in beats. A query costs the resolvers far more than a UDP probe does.
	queryEvery = 4
	// sendBuffer holds seconds of probes that wait for a neighbour's address.
	sendBuffer = 8 << 20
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
func hurry() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0)
	}
}

// socket is not connected, so each probe is routed afresh and takes its source from there.
type socket int

func openSocket(ipv4 bool, device string) (socket, error) {
	family := unix.AF_INET6
	if ipv4 {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err == nil && device != "" {
		err = unix.BindToDevice(fd, device)
	}
	if err != nil {
		return 0, fmt.Errorf("open a socket: %w", err)
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, sendBuffer) // the log shows if it was needed
	return socket(fd), nil
}

func (s socket) send(payload []byte, to netip.AddrPort) (result string) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
	if to.Addr().Is4() {
		address = &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	switch err := unix.Sendto(int(s), payload, 0, address); {
	case err == nil:
		return bundle.Sent
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOBUFS), errors.Is(err, unix.ENOMEM):
		return bundle.Busy
	default:
		return err.Error()
	}
}

type pulse struct {
	Job
	log     *csv.Writer
	udp     []dye.Stream
	sockets map[dye.Stream]socket // those of DNS4 and DNS6 stand for the two families
}

// The sockets last as long as the process.
func runPulse(ctx context.Context, job Job, log *csv.Writer, begin func()) (err error) {
	p := &pulse{Job: job, log: log, sockets: map[dye.Stream]socket{}}
	for _, stream := range slices.Sorted(maps.Keys(job.Targets)) {
		device := ""
		if stream == dye.Bound4 || stream == dye.Bound6 {
			device = job.Uplink
		}
		if stream.Kind() == dye.UDP {
			p.udp = append(p.udp, stream)
		}
		if p.sockets[stream], err = openSocket(stream.Family() == 4 || stream == dye.DNS4, device); err != nil {
			return err
		}
	}
	runtime.LockOSThread()
	hurry()
	begin()
	for count, next := 0, time.Now(); ctx.Err() == nil; count++ {
		for _, stream := range p.udp {
			id := dye.ID{Stream: stream, Number: p.First + count}
			message := stun.MustBuild(stun.NewType(stun.MethodBinding, stun.ClassIndication), stun.NewUsername(id.Label(p.Token)))
			p.send(id, p.sockets[stream], message.Raw, p.Targets[stream])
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
	probe.Result = from.send(payload, to)
	_ = p.log.Write(probe.Fields())
}
