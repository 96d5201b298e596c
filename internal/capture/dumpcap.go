package capture

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// listEvery is how long a new interface may go unnoticed.
	listEvery = 50 * time.Millisecond
	// breakSlack is how far apart a dumpcap's end and its interface's going may be seen, and be one event.
	breakSlack = time.Second
	// retryPause keeps a dumpcap that cannot start from taking the processor from the probes.
	retryPause = 2 * time.Second
)

// Gap is a time in which an interface may have been up with no dumpcap on it yet.
type Gap struct {
	Interface string
	From, To  time.Time
}

// Dumpcap records interfaces through Wireshark's dumpcap, where there is no packet
// socket. Its files are like those of Live, but have no markers.
type Dumpcap struct {
	program string
	only    []string
	create  func(name string) (io.WriteCloser, error)

	stopping chan struct{} // closed by Stop, which ends the listing of interfaces and every dumpcap
	working  sync.WaitGroup

	mu         sync.Mutex // guards the fields below, and those of each tap
	taps       map[string]*tap
	lastListed time.Time // when the interfaces were last listed; zero before the first time
	gaps       []Gap
	err        error
}

// tap is one interface, over all the dumpcaps that it has had.
type tap struct {
	name      string
	index     int
	up        bool
	wasEverUp bool
	own       map[string]bool // every link and IP address that it has had, as bytes

	breaks          []time.Time // when it was seen to go down, go away or be replaced
	ends            []time.Time // when a dumpcap ended unasked while it seemed up
	running         bool
	capturing       bool      // the running dumpcap has begun to capture
	uncapturedSince time.Time // since when it has lacked a dumpcap; zero if it has not
	retry           time.Time
	failure         error // This is why the last dumpcap ended.

	writer  *Writer
	file    io.WriteCloser
	dropped int
}

// StartDumpcap records every interface that is up but loopback, or only those named,
// and those that come up later. It returns once each is being captured or is a hole,
// and fails if none can be captured. Stop must be called.
func StartDumpcap(program string, only []string, create func(name string) (io.WriteCloser, error)) (*Dumpcap, error) {
	program, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("find dumpcap: %w", err)
	}
	d := &Dumpcap{program: program, only: only, create: create, stopping: make(chan struct{}), taps: map[string]*tap{}}
	if err := d.updateInterfaces(); err != nil {
		return nil, err
	}
	for starting := true; starting; time.Sleep(listEvery) {
		starting, err = d.starting()
	}
	if err != nil {
		_, _ = d.Stop()
		return nil, err
	}
	d.working.Go(d.followInterfaces)
	return d, nil
}

// starting reports whether a dumpcap has yet to begin or fail. Each has a time limit for that.
func (d *Dumpcap) starting() (waiting bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	working := false
	for _, name := range slices.Sorted(maps.Keys(d.taps)) {
		t := d.taps[name]
		waiting = waiting || t.running && !t.capturing
		working = working || t.capturing
		if t.up && err == nil {
			err = t.failure
		}
	}
	if working {
		err = nil
	}
	return waiting, errors.Join(err, d.err)
}

func (d *Dumpcap) followInterfaces() {
	for {
		select {
		case <-d.stopping:
			return
		case <-time.After(listEvery):
			_ = d.updateInterfaces() // A listing can fail while an interface goes; the next gap starts from the last that worked.
		}
	}
}

// updateInterfaces notes what became of each interface, and starts the dumpcaps that are missing.
func (d *Dumpcap) updateInterfaces() error {
	now := time.Now()
	links, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("list the interfaces: %w", err)
	}
	links = slices.DeleteFunc(links, func(link net.Interface) bool {
		return len(d.only) > 0 && !slices.Contains(d.only, link.Name) || len(d.only) == 0 && link.Flags&net.FlagLoopback != 0
	})
	addresses := map[string][]net.Addr{}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			addresses[link.Name], _ = link.Addrs()
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for name, t := range d.taps {
		same := slices.ContainsFunc(links, func(link net.Interface) bool { return link.Name == name && link.Index == t.index })
		_, up := addresses[name]
		if t.up && (!up || !same) {
			t.up = false
			t.breaks = append(t.breaks, now)
			t.retry = time.Time{}
		}
	}
	for _, link := range links {
		t, known := d.taps[link.Name]
		if !known {
			t = &tap{name: link.Name, own: map[string]bool{}}
			d.taps[link.Name] = t
		}
		wasUp := t.up
		t.index = link.Index
		t.up = link.Flags&net.FlagUp != 0
		t.wasEverUp = t.wasEverUp || t.up
		t.learn(link.HardwareAddr, addresses[link.Name])
		if t.up && !wasUp && !t.capturing {
			t.uncapturedSince = d.lastListed
			t.retry = time.Time{}
		} else if t.up && t.capturing {
			d.open(t)
		}
		// Npcap can listen on an adapter that is not connected, and so sees its first packet.
		early := runtime.GOOS == "windows" && !known
		if !t.running && (t.up || early) && !now.Before(t.retry) {
			t.running = true
			d.working.Go(func() { d.ended(t, d.record(t)) })
		}
	}
	d.lastListed = now
	return nil
}

func (t *tap) learn(hardware net.HardwareAddr, addresses []net.Addr) {
	if len(hardware) > 0 {
		t.own[string(hardware)] = true
	}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil {
			t.own[string(network.IP.To4())] = true
		} else if ok {
			t.own[string(network.IP)] = true
		}
	}
}

// open gives a tap its file, and reports whether it has one. The caller holds the lock.
func (d *Dumpcap) open(t *tap) bool {
	if t.writer == nil && d.err == nil {
		t.file, d.err = d.create(t.name)
		if d.err == nil {
			t.writer, d.err = NewWriter(t.file, t.name)
		}
	}
	return d.err == nil
}

func (d *Dumpcap) began(t *tap) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !t.uncapturedSince.IsZero() {
		d.gaps = append(d.gaps, Gap{t.name, t.uncapturedSince, time.Now()})
	}
	t.capturing = true
	t.uncapturedSince = time.Time{}
	if t.up {
		d.open(t)
	}
}

// ended takes nil from a dumpcap that was asked to stop, and did so with nothing lost.
func (d *Dumpcap) ended(t *tap, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if err != nil {
		t.failure = fmt.Errorf("capture on %s: %w", t.name, err)
		if t.up {
			t.ends = append(t.ends, now)
		}
		if t.uncapturedSince.IsZero() {
			t.uncapturedSince = now
		}
		if !t.capturing && !t.brokeNear(now) {
			t.retry = now.Add(retryPause)
		}
	}
	t.running = false
	t.capturing = false
}

func (t *tap) brokeNear(at time.Time) bool {
	return slices.ContainsFunc(t.breaks, func(broke time.Time) bool { return at.Sub(broke).Abs() < breakSlack })
}

// Holes names the interfaces whose dumpcap ended, or failed to start, while they stayed up.
func (d *Dumpcap) Holes() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.taps)) {
		t := d.taps[name]
		if slices.ContainsFunc(t.ends, func(end time.Time) bool { return !t.brokeNear(end) }) {
			names = append(names, name)
		}
	}
	return names
}

// Missed names the interfaces that were up at some time and were never captured, such as an adapter that Npcap does not list.
func (d *Dumpcap) Missed() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.taps)) {
		t := d.taps[name]
		if t.wasEverUp && t.writer == nil {
			names = append(names, name)
		}
	}
	return names
}

// Gaps lists the times that dumpcap took to start on an interface that came up later.
// What left in one was not seen.
func (d *Dumpcap) Gaps() []Gap {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.gaps)
}

// Stop returns once everything sent before the call has been written.
func (d *Dumpcap) Stop() (recordings []Recording, err error) {
	close(d.stopping)
	d.working.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.err
	for _, name := range slices.Sorted(maps.Keys(d.taps)) {
		t := d.taps[name]
		if t.up && !t.uncapturedSince.IsZero() {
			d.gaps = append(d.gaps, Gap{name, t.uncapturedSince, time.Now()})
		}
		if t.writer != nil {
			err = errors.Join(err, t.writer.Close(t.dropped), t.file.Close())
			recordings = append(recordings, Recording{name, t.writer.Frames, t.dropped})
		}
	}
	return recordings, err
}
