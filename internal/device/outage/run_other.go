//go:build !linux

package outage

import (
	"context"

	"dyetrace/internal/device/audit"
)

// Run needs Linux.
func Run(context.Context, audit.Report, Options) audit.Check {
	const fix = "To test the kill switch here, open /watch on a dyetrace site, and then cut the VPN's connection."
	return notDropped("Only on Linux can the audit drop a tunnel and bring it back.", fix)
}
