//go:build !linux

package probe

import (
	"errors"
	"io"
)

// ServeOrders is never called, since only Linux has cgroups.
func ServeOrders(io.Reader, io.Writer) error { return errors.ErrUnsupported }
