//go:build !linux

package leaks

import (
	"context"
	"errors"
)

// Detector works only on Linux.
type Detector struct{}

// Open returns errors.ErrUnsupported.
func Open(context.Context, Options) (*Detector, error) { return nil, errors.ErrUnsupported }

// Run is never reached on this system.
func (*Detector) Run(context.Context) error { return errors.ErrUnsupported }

// Status is never reached on this system.
func (*Detector) Status() Status { return Status{} }

// Introduction is never reached on this system.
func (*Detector) Introduction() string { return "" }
