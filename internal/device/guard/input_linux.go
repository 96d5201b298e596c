package guard

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// fileHolding returns a file in memory, so that a full or read-only disk cannot stand in the way of restoring.
func fileHolding(content []byte) (*os.File, error) {
	descriptor, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptor), "input")
	if _, err := file.WriteAt(content, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
