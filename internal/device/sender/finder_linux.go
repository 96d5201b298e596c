package sender

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/network"
)

const (
	// mostRemembered bounds the memory that a flood can take.
	mostRemembered = 4096
	// datagramMemory is how long a UDP port is taken to stay with one program.
	datagramMemory = time.Second
	// Searching may take one part in searchShare of the time, and longestSearching at a stretch. A flood then cannot stall its reader.
	searchShare      = 4
	longestSearching = 400 * time.Millisecond
	// mostSuspects is how many recent senders are looked into before all other processes.
	mostSuspects = 8
)

// Finder is for one goroutine.
type Finder struct {
	sockets *netlink.Conn
	// notes is nil if the kernel does not let this process keep any.
	notes *kernelNotes

	// Once newer is full, it becomes older.
	newer, older map[flow]remembered
	suspects     []int
	containers   containerCache
	// debtEnds is when the time spent on searching will have been earned back.
	debtEnds time.Time
}

// flow is one TCP connection, or everything that one port sends in another protocol.
type flow struct {
	protocol            uint8
	source, destination netip.AddrPort
}

type remembered struct {
	Sender
	at time.Time
}

// Open prepares to search the calling thread's network. Close must be called.
func Open() (*Finder, error) {
	sockets, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("ask for the sockets: %w", err)
	}
	f := &Finder{sockets: sockets, newer: map[flow]remembered{}}
	f.notes, _ = openKernelNotes() // Without them, a program that ends at once stays unknown.
	return f, nil
}

// Close frees what the Finder holds.
func (f *Finder) Close() error {
	err := f.sockets.Close()
	if f.notes != nil {
		err = errors.Join(err, f.notes.close())
	}
	return err
}

// Find must be called soon after the packet left, while its socket may still be open.
func (f *Finder) Find(p Packet, state *network.State) Sender {
	key := flow{protocol: p.Protocol, source: p.Source}
	if p.Protocol == unix.IPPROTO_TCP {
		key.destination = p.Destination
	}
	now := time.Now()
	known, isKnown := f.newer[key]
	if !isKnown {
		known, isKnown = f.older[key]
	}
	isSameConnection := p.Protocol == unix.IPPROTO_TCP && !p.Begins
	if isKnown && (isSameConnection || now.Sub(known.at) < datagramMemory && p.Source.Port() != 0) {
		f.remember(key, known)
		return known.Sender
	}
	found := f.searchWithinBudget(p, state, now)
	f.remember(key, remembered{found, now})
	return found
}

func (f *Finder) remember(key flow, found remembered) {
	if len(f.newer) >= mostRemembered {
		f.older, f.newer = f.newer, map[flow]remembered{}
	}
	f.newer[key] = found
}

func (f *Finder) searchWithinBudget(p Packet, state *network.State, now time.Time) Sender {
	if f.debtEnds.Sub(now) > searchShare*longestSearching {
		return f.notes.senderOf(p)
	}
	found := f.search(p, state)
	if f.debtEnds.Before(now) {
		f.debtEnds = now
	}
	f.debtEnds = f.debtEnds.Add(searchShare * time.Since(now))
	return found
}

func (f *Finder) search(p Packet, state *network.State) Sender {
	noted := f.notes.senderOf(p)
	if state.Forwards4 || state.Forwards6 {
		p.Source = sourceBeforeNAT(p)
	}
	socket, isOpen := f.socketOf(p)
	// A connection goes on sending from the address of a tunnel that has gone.
	isConnected := isOpen && socket.Local == p.Source && socket.Remote == p.Destination
	forwards := state.Forwards4 && p.Source.Addr().Is4() || state.Forwards6 && p.Source.Addr().Is6()
	if forwards && !isConnected && !state.IsOwn(p.Source.Addr()) {
		return f.searchContainers(p)
	}
	if !isOpen || socket.Inode == 0 {
		return withFullName(noted)
	}
	if holder, isFound := f.holderOf(uint64(socket.Inode), noted.PID); isFound {
		return withFullName(Sender{Program: holder.Name, PID: holder.ID, User: socket.User, HasUser: true, IsMarked: socket.Mark != 0})
	}
	if noted.HasUser && noted.User == socket.User {
		return withFullName(noted)
	}
	return Sender{User: socket.User, HasUser: true}
}

// socketOf prefers a socket that is connected to the packet's destination. A rule may have changed the packet's source address.
func (f *Finder) socketOf(p Packet) (socket network.Socket, isOpen bool) {
	if p.Source.Port() == 0 {
		return socket, false
	}
	families := []uint8{unix.AF_INET6}
	if p.Source.Addr().Is4() {
		families = []uint8{unix.AF_INET, unix.AF_INET6} // An IPv6 socket can send IPv4 too.
	}
	for _, family := range families {
		sockets, _ := network.ListSockets(f.sockets, family, p.Protocol, p.Source.Port())
		for _, each := range sockets {
			if each.Remote == p.Destination {
				return each, true
			}
			couldSend := each.Local.Addr().IsUnspecified() || each.Local.Addr() == p.Source.Addr()
			if !isOpen && each.Remote.Port() == 0 && couldSend {
				socket, isOpen = each, true
			}
		}
	}
	return socket, isOpen
}

// holderOf looks into the likeliest processes first, since the one that it wants may be about to end.
func (f *Finder) holderOf(inode uint64, hint int) (holder network.Process, isFound bool) {
	holds := func(id int) bool { return id != 0 && network.Process{ID: id}.HoldsSocket(inode) }
	candidates := append([]int{hint}, f.suspects...)
	i := slices.IndexFunc(candidates, holds)
	if i < 0 {
		candidates = network.ProcessIDs()
		slices.Reverse(candidates) // The newest come first.
		i = slices.IndexFunc(candidates, holds)
	}
	if i < 0 {
		return holder, false
	}
	id := candidates[i]
	others := slices.DeleteFunc(f.suspects, func(suspect int) bool { return suspect == id })
	f.suspects = append([]int{id}, others[:min(len(others), mostSuspects-1)]...)
	return network.ReadProcess(id)
}

// shortNameLength is where Linux cuts the name of a process.
const shortNameLength = 15

// withFullName completes a name that Linux has cut, or that the kernel's note lacks.
func withFullName(s Sender) Sender {
	if s.PID == 0 {
		return s
	}
	process, isRunning := network.ReadProcess(s.PID)
	if !isRunning {
		return s
	}
	s.Program = process.Name // A note has the name of the thread.
	if !s.HasUser {
		s.User, s.HasUser = process.User, true
	}
	called := filepath.Base(process.Arguments()[0])
	const longestName = 64
	if len(s.Program) == shortNameLength && strings.HasPrefix(called, s.Program) && len(called) <= longestName {
		s.Program = called
	}
	return s
}
