// Package savedsyn asks the kernel for the first packet of a TCP connection. That takes no privilege, and only Linux can do it.
package savedsyn

import "errors"

// These say why a kernel that keeps SYNs has none for a connection.
var (
	ErrTooLarge = errors.New("the SYN's headers are larger than 512 bytes")
	ErrNotKept  = errors.New("the kernel did not keep this SYN")
)
