package leaks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/sender"
)

const (
	// tickEvery is how often the things are read that give no notice when they change.
	tickEvery = time.Second
	// settling lets the several steps of connecting a VPN end, before they are told as one change.
	settling = 300 * time.Millisecond
	// gapPause keeps a flood that outruns the reader from making an event each second.
	gapPause = 30 * time.Second
	// longestWait bounds how late the end of the context is noticed.
	longestWait = 250 * time.Millisecond
)

// Detector examines every packet that leaves this machine. Status may be called from any goroutine.
type Detector struct {
	options Options
	tap     *capture.Tap
	notices *notices
	senders *sender.Finder

	view   view
	groups groups
	// readAt is when the network was last read, and isStale is set if it has changed since.
	readAt  time.Time
	isStale bool
	// failure ends the run.
	failure error

	// tunnel is the link that carries traffic to the internet, whether it answers or not.
	tunnel   string
	pulse    pulse
	isSilent bool
	changes  changes

	// gap holds the packets that were missed and have not been reported.
	gap                  *Gap
	gapDue, lossesReadAt time.Time

	status    Status
	published atomic.Pointer[Status]
}

// Open starts to queue packets. Run must be called.
func Open(ctx context.Context, options Options) (*Detector, error) {
	d := &Detector{options: options, view: view{allowed: options.Allowed}, lossesReadAt: time.Now()}
	var err error
	// Until the first reading, the filter keeps next to nothing. Nothing has been promised about that time.
	d.tap, err = capture.OpenTap(1)
	if err != nil {
		return nil, err
	}
	d.notices, err = openNotices()
	if err != nil {
		return nil, errors.Join(err, d.tap.Close())
	}
	d.senders, err = sender.Open()
	if err != nil {
		return nil, errors.Join(err, d.tap.Close(), d.notices.close())
	}
	d.readNetwork(ctx)
	if d.failure != nil {
		return nil, errors.Join(d.failure, d.close())
	}
	d.changes.begin(ctx, d.view.state)
	d.publish(time.Now())
	return d, nil
}

func (d *Detector) close() error {
	return errors.Join(d.tap.Close(), d.notices.close(), d.senders.Close())
}

// Introduction says what was found at the start. It must be called before Run.
func (d *Detector) Introduction() string {
	text := describe(d.view.state)
	if slices.ContainsFunc(d.view.state.Tunnels, isHidden) {
		text += " The tunnel's settings and its program cannot be seen from here, so its own packets may be taken for leaks."
	}
	return text
}

// Status returns how things stood when the Detector last did its work.
func (d *Detector) Status() Status { return *d.published.Load() }

func (d *Detector) publish(now time.Time) {
	d.status.At, d.status.LANs, d.status.Tunnel = now, d.view.lans, d.tunnel
	if d.whyDown() != "" {
		d.status.Tunnel = ""
	}
	status := d.status
	d.published.Store(&status)
}

// Run reports events until the context ends or the machine cannot be read.
func (d *Detector) Run(ctx context.Context) error {
	nextTick := time.Now()
	for ctx.Err() == nil && d.failure == nil {
		d.examineQueue(ctx)
		now := time.Now()
		if d.isStale && now.Sub(d.readAt) > settling/3 {
			d.readNetwork(ctx)
		}
		if !now.Before(nextTick) {
			nextTick = now.Add(tickEvery)
			d.readLosses(now)
			d.takePulse(now)
			d.changes.tick(timeAsleep(), now)
		}
		d.publish(now)
		if !d.isStale {
			d.report(d.changes.take(ctx, d.view.state, d.whyDown(), now)...)
		}
		d.report(d.groups.takeDue(now)...)
		d.reportGap(now)
		d.wait(d.groups.nextDue(now.Add(longestWait)))
	}
	d.examineQueue(ctx)
	now := time.Now()
	d.readLosses(now)
	d.publish(now)
	d.report(d.groups.takeAll(now)...)
	d.gapDue = now
	d.reportGap(now)
	return errors.Join(d.failure, d.close())
}

func (d *Detector) report(events ...Event) {
	for _, event := range events {
		d.options.Report(event)
	}
}

func (d *Detector) wait(until time.Time) {
	waiting := []unix.PollFd{{Fd: int32(d.tap.Descriptor()), Events: unix.POLLIN}}
	if !d.isStale { // Otherwise a burst of notices would keep this loop spinning.
		waiting = append(waiting, unix.PollFd{Fd: int32(d.notices.routing), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(waiting, max(0, int(time.Until(until).Milliseconds()))+1) // A signal only ends the wait early.
}

func (d *Detector) examineQueue(ctx context.Context) {
	d.readNotices()
	readFrom := time.Now()
	err := d.tap.Drain(func(frame capture.Frame) {
		// The kernel gives notice of a change before any packet can follow from it.
		if frame.Time.After(readFrom) {
			d.readNotices()
		}
		d.examine(ctx, frame)
	})
	d.failure = errors.Join(d.failure, err)
}

func (d *Detector) readNotices() {
	routing, firewall := d.notices.read()
	d.isStale = d.isStale || routing
	d.changes.firewallChanged = d.changes.firewallChanged || firewall
}

func (d *Detector) examine(ctx context.Context, frame capture.Frame) {
	p, isIP := decode(frame)
	if !isIP || frame.Inbound {
		return
	}
	link, isKnown := d.view.links[frame.InterfaceIndex]
	if !d.isStale && isKnown && (!d.view.leadsOut(link, p) || d.view.isHarmless(p)) {
		return
	}
	// The socket may close at any moment, so it comes before the slower reading of the network.
	from := d.senders.Find(p.forSender(), d.view.state)
	// WireGuard gives no notice of a new port or peer.
	mayBeNewTunnel := p.looksLikeWireGuard() && !d.view.isTunnelsOwn(p, from) && time.Since(d.readAt) > settling
	if d.isStale || mayBeNewTunnel {
		d.readNetwork(ctx)
		link, isKnown = d.view.links[frame.InterfaceIndex]
	}
	now := time.Now()
	switch {
	case d.view.isHarmless(p), d.view.allowed.hasSender(from):
	case !isKnown: // The link came and went between two readings, and may have been a tunnel or an uplink.
		d.noteMissed(1, frame.Time, now)
	case !d.view.leadsOut(link, p):
	case d.view.isTunnelsOwn(p, from):
		d.view.learnFrom(p, now)
		d.setFilter()
	default:
		d.groups.add(p, link.Name, from, now)
		d.status.LastLeak = now
		d.status.LeakedPackets++
	}
}

func (d *Detector) setFilter() {
	if err := d.tap.SetFilter(d.view.filter()); err != nil {
		d.failure = fmt.Errorf("give the kernel its filter: %w", err)
	}
}

func (d *Detector) readNetwork(ctx context.Context) {
	// A link that changes in the middle of a reading spoils it.
	const tries = 5
	var state *network.State
	var err error
	for try := 0; try < tries && state == nil; try++ {
		d.readNotices()
		state, err = network.Read(context.WithoutCancel(ctx), d.options.Tunnel)
	}
	if state == nil {
		d.failure = err
		return
	}
	d.readAt, d.isStale = time.Now(), false
	d.view.update(state, d.readAt)
	d.setFilter()
	tunnel := carryingTunnel(state)
	if tunnel != d.tunnel {
		d.tunnel, d.pulse, d.isSilent = tunnel, pulse{}, false
	}
	d.changes.noteSign(d.readAt)
}

// carryingTunnel returns the link of the tunnel that leads to the internet, for everyone or for some, or nothing.
func carryingTunnel(state *network.State) string {
	isUp := func(link network.Link) bool { return link.Role == network.RoleTunnel && link.Up && link.Carrier }
	if router, err := network.NewRouter(state); err == nil {
		defer router.Close()
		for _, target := range state.Targets() {
			way, _ := router.Find(network.Question{Destination: target})
			if isUp(state.Link(way.Link)) {
				return way.Link
			}
		}
	}
	for _, route := range state.Routes {
		if route.Destination.Bits() <= 1 && isUp(state.Link(route.Link)) {
			return route.Link
		}
	}
	return ""
}

// whyDown is empty while the tunnel works.
func (d *Detector) whyDown() string {
	switch {
	case d.view.state.IsOffline():
		return "This machine is not connected to a network."
	case d.isSilent:
		return fmt.Sprintf("The tunnel %s does not answer.", d.tunnel)
	case d.tunnel != "":
		return ""
	case d.options.Tunnel != "":
		return fmt.Sprintf("The tunnel %s is down, or does not lead to the internet.", d.options.Tunnel)
	}
	return "No tunnel carries this machine's traffic to the internet."
}

func (d *Detector) takePulse(now time.Time) {
	known := d.view.state.Tunnel(d.tunnel)
	if known == nil {
		return
	}
	sent, received := network.Traffic(d.tunnel)
	awaitsHandshake := false
	if known.ListenPort != 0 { // WireGuard's own counts include its handshakes.
		tunnel := *known
		tunnel.ReadWireGuard()
		d.isStale = d.isStale || !slices.Equal(tunnel.Servers, known.Servers)
		sent, received = 0, 0
		for _, peer := range tunnel.Peers {
			sent += peer.Sent
			received += peer.Received
		}
		hasShakenHands := func(peer network.Peer) bool { return !peer.LastHandshake.IsZero() }
		awaitsHandshake = d.pulse.sent > 0 && !slices.ContainsFunc(tunnel.Peers, hasShakenHands)
	}
	d.isSilent = !d.pulse.isAlive(sent, received, now) || awaitsHandshake
}

func (d *Detector) readLosses(now time.Time) {
	missed, err := d.tap.Lost()
	d.failure = errors.Join(d.failure, err)
	if missed > 0 {
		d.noteMissed(missed, d.lossesReadAt, now)
	}
	d.lossesReadAt = now
}

func (d *Detector) noteMissed(count int, since, now time.Time) {
	if d.gap == nil {
		d.gap = &Gap{Since: since}
	}
	d.gap.Missed += int64(count)
	d.status.MissedPackets += int64(count)
	d.status.LastGap = now
}

func (d *Detector) reportGap(now time.Time) {
	if d.gap == nil || now.Before(d.gapDue) {
		return
	}
	text := fmt.Sprintf("%d packets could not be examined, so whether anything else leaked since %s is unknown.",
		d.gap.Missed, d.gap.Since.Format(time.TimeOnly))
	if d.gap.Missed == 1 {
		text = strings.Replace(text, "packets", "packet", 1)
	}
	d.report(Event{Time: d.status.LastGap, Kind: KindUnknown, Text: text, Gap: d.gap})
	d.gap, d.gapDue = nil, now.Add(gapPause)
}
