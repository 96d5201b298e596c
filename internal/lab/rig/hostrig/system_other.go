//go:build !linux

package hostrig

import (
	"context"
	"errors"
	"runtime"

	"dyetrace/internal/device/system"
	"dyetrace/internal/lab/rig"
)

func describeSystem(ctx context.Context) (string, error) {
	return system.Describe(ctx, runtime.GOOS, system.Exec)
}

// captureEveryInterface is never reached, because dumpcap captures on these systems.
func captureEveryInterface(rig.CreateFile) (rig.Recorder, error) { return nil, errors.ErrUnsupported }
