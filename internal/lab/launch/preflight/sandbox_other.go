//go:build !linux

package preflight

import "context"

// CheckPorts finds nothing. Only Linux can be a gateway, as CheckMachine says.
func CheckPorts(context.Context, []string) error {
	return nil
}
