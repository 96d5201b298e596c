//go:build !linux

package firewall

// MayActAs is false, since only Linux has a Sender.
func MayActAs(uint32) bool { return false }

func tablesInKernel() ([]tableName, error) { return nil, nil }
