// Package sender finds the program, the user and the container behind a packet that has just left this machine.
// It learns what it can, and leaves the rest empty. It changes nothing on the machine.
package sender

import (
	"fmt"
	"net/netip"
	"os/user"
	"strings"
)

// Sender is whoever sent a packet. The zero value knows nothing.
type Sender struct {
	// Program is the process's name, and PID its id. Either may be known without the other.
	Program string
	PID     int
	// User owns the socket. It means nothing unless HasUser is set.
	User    uint32
	HasUser bool
	// IsMarked is set if the socket has a firewall mark, by which programs ask for a route of their own.
	IsMarked bool
	// ForwardedFor is the address of the container or machine that the packet came from. It is not valid for this machine's own.
	ForwardedFor netip.Addr
	// Container is the name of the one with that address.
	Container string
}

// Packet is what is needed of one to find its sender.
type Packet struct {
	Protocol            uint8
	Source, Destination netip.AddrPort
	// Begins is set if a program can have caused the packet directly. That is a datagram, a ping, or the start of a connection.
	Begins bool
}

// String is as in "qbittorrent (pid 812, user media)".
func (s Sender) String() string {
	var facts []string
	if s.PID != 0 {
		facts = append(facts, fmt.Sprint("pid ", s.PID))
	}
	// A container has its own names for users.
	if s.HasUser && s.ForwardedFor.IsValid() {
		facts = append(facts, fmt.Sprint("user ", s.User))
	} else if s.HasUser {
		facts = append(facts, "user "+userName(s.User))
	}
	name := s.Program
	if name == "" {
		name = "An unknown program"
	}
	if len(facts) > 0 {
		name += " (" + strings.Join(facts, ", ") + ")"
	}
	switch {
	case s.Container != "":
		return fmt.Sprintf("%s in the container %s", name, s.Container)
	case s.ForwardedFor.IsValid():
		return fmt.Sprintf("%s at %s, which this machine forwards for,", name, s.ForwardedFor)
	}
	return name
}

func userName(id uint32) string {
	found, err := user.LookupId(fmt.Sprint(id))
	if err != nil {
		return fmt.Sprint(id)
	}
	return found.Username
}
