package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

const (
	// idlePause lets packets gather, which costs less than waking for each.
	idlePause = 5 * time.Millisecond
	// endTimeout is how long the end marker may take before it counts as lost.
	endTimeout = 5 * time.Second

	loopbackIndex = 1
)

// Live records every interface of a network namespace but loopback, each to its own
// file. One socket serves them all, so it needs no interface to be up or even to
// exist, and outlasts a tunnel that goes and comes back.
type Live struct {
	tap     *Tap
	create  func(name string) (io.WriteCloser, error)
	giveUp  atomic.Bool
	stopped chan error

	// The fields below belong to the reading goroutine until it has stopped.
	files   map[string]*liveFile
	started time.Time
	unnamed int // packets of an interface that was gone before its name was known
}

type liveFile struct {
	*Writer
	closer io.Closer
}

// Start records the calling thread's network namespace. The expected interfaces get
// a file even if they stay silent. Stop must be called.
func Start(expected []string, create func(name string) (io.WriteCloser, error)) (*Live, error) {
	tap, err := OpenTap(0)
	if err != nil {
		return nil, err
	}
	l := &Live{tap: tap, create: create, stopped: make(chan error, 1), files: map[string]*liveFile{}}
	if err := l.mark(StartMarker); err != nil {
		return nil, errors.Join(fmt.Errorf("start the capture: %w", err), tap.Close())
	}
	go func() { l.stopped <- l.read(expected) }()
	return l, nil
}

// Stop returns once everything sent before the call has been written.
func (l *Live) Stop() ([]Recording, error) {
	err := l.mark(EndMarker)
	defer time.AfterFunc(endTimeout, func() { l.giveUp.Store(true) }).Stop()
	err = errors.Join(err, <-l.stopped)
	lost, lostErr := l.tap.Lost()
	err = errors.Join(err, lostErr, l.tap.Close())

	var recordings []Recording
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		file := l.files[name]
		dropped := lost + l.unnamed
		err = errors.Join(err, file.Close(dropped), file.closer.Close())
		recordings = append(recordings, Recording{name, file.Frames, dropped})
	}
	return recordings, err
}

// mark goes below the firewall, which may well drop loopback traffic.
func (l *Live) mark(text string) error {
	return unix.Sendto(
		l.tap.socket,
		Marker(text),
		0,
		&unix.SockaddrLinklayer{Ifindex: loopbackIndex, Protocol: bigEndian(unix.ETH_P_IP), Halen: 6},
	)
}

func (l *Live) read(expected []string) error {
	for !l.giveUp.Load() {
		next, found, err := l.tap.receive()
		if err != nil {
			return err
		}
		if !found {
			time.Sleep(idlePause)
			continue
		}
		address := next.from
		at := next.at
		packet := next.packet
		switch {
		case address.Ifindex == loopbackIndex && bytes.HasSuffix(packet, []byte(StartMarker)) && l.started.IsZero():
			l.started = at
			for _, name := range expected {
				if _, err := l.file(name); err != nil {
					return err
				}
			}
		case address.Ifindex == loopbackIndex && bytes.HasSuffix(packet, []byte(EndMarker)):
			for _, file := range l.files {
				err = errors.Join(err, writeMarker(file.Writer, at, EndMarker))
			}
			return err
		case address.Ifindex != loopbackIndex && !l.started.IsZero():
			if err := l.write(at, address, packet, next.length); err != nil {
				return err
			}
		}
	}
	return nil // The files lack their end markers, and say so themselves.
}

func (l *Live) write(at time.Time, from *unix.SockaddrLinklayer, packet []byte, length int) error {
	name := l.tap.name(from.Ifindex)
	if name == "" {
		l.unnamed++
		return nil
	}
	file, err := l.file(name)
	if err != nil {
		return err
	}
	link := Link{
		layers.LinuxSLLPacketType(from.Pkttype),
		from.Hatype,
		from.Addr[:min(int(from.Halen), len(from.Addr))],
		bigEndian(from.Protocol),
	}
	return file.Write(at, link, packet, length)
}

func (l *Live) file(name string) (*liveFile, error) {
	file := l.files[name]
	if file != nil {
		return file, nil
	}
	destination, err := l.create(name)
	if err != nil {
		return nil, err
	}
	writer, err := NewWriter(destination, name)
	if err != nil {
		return nil, errors.Join(err, destination.Close())
	}
	l.files[name] = &liveFile{writer, destination}
	return l.files[name], writeMarker(writer, l.started, StartMarker)
}

func writeMarker(w *Writer, at time.Time, text string) error {
	marker := Marker(text)
	return w.Write(at, Link{Hardware: unix.ARPHRD_LOOPBACK, Address: make(net.HardwareAddr, 6), EtherType: unix.ETH_P_IP}, marker, len(marker))
}
