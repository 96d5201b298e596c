//go:build !linux

package launch

import (
	"context"
	"errors"
	"io"

	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
)

func runInSandbox(context.Context, run.Job, *operator.Console, string) (Outcome, error) {
	return Outcome{}, errors.ErrUnsupported
}

// Inside fails, because only Linux has sandboxes.
func Inside(context.Context, run.Progress, io.Writer) (Outcome, error) {
	return Outcome{}, errors.ErrUnsupported
}

// FitToRules changes nothing. Only Linux has sandboxes, as the check of the machine says.
func FitToRules(_ context.Context, job run.Job) (run.Job, error) { return job, nil }
