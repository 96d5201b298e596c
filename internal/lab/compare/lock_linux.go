package compare

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// lock ends with the process, however that ends. A file system that has no locks is used without one.
func (f *Folder) lock() error {
	err := unix.Flock(int(f.locked.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("another comparison is running in %s", f.dir)
	}
	return nil
}
