//go:build !linux

package compare

// lock has nothing to guard, since only Linux can run the providers.
func (*Folder) lock() error { return nil }
