package leaks

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// notices are the kernel's messages that something has changed. Only their arrival matters, since everything is then read anew.
type notices struct {
	// firewall is -1 without the right to follow nftables.
	routing, firewall int
}

func openNotices() (*notices, error) {
	routing, err := subscribe(unix.NETLINK_ROUTE,
		unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE,
		unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF)
	if err != nil {
		return nil, fmt.Errorf("follow the changes to the network: %w", err)
	}
	firewall, _ := subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES) // Leaks show without it.
	return &notices{routing, firewall}, nil
}

func subscribe(protocol int, groups ...int) (socket int, err error) {
	socket, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return -1, err
	}
	address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
	for _, group := range groups {
		address.Groups |= 1 << (group - 1)
	}
	if err := unix.Bind(socket, address); err != nil {
		return -1, errors.Join(err, unix.Close(socket))
	}
	return socket, nil
}

// read reports whether anything has arrived since the last call.
func (n *notices) read() (routing, firewall bool) { return drain(n.routing), drain(n.firewall) }

func drain(socket int) (hadAny bool) {
	var start [1]byte
	for {
		// A full queue means that there were changes too.
		if _, err := unix.Read(socket, start[:]); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return hadAny
		}
		hadAny = true
	}
}

func (n *notices) close() error {
	if n.firewall >= 0 {
		_ = unix.Close(n.firewall)
	}
	return unix.Close(n.routing)
}
