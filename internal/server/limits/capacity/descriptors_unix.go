//go:build unix

package capacity

import "syscall"

// descriptorLimit reads the soft limit, which Go has already raised as far as it may.
func descriptorLimit() int {
	const usual = 1024
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return usual
	}
	return int(min(limit.Cur, mostDescriptors))
}
