//go:build !linux

package guard

import (
	"errors"
	"os"
)

// fileHolding is never called, since only commands for Linux have an input.
func fileHolding([]byte) (*os.File, error) { return nil, errors.ErrUnsupported }
