//go:build !linux

package prober

import (
	"context"
	"encoding/csv"
	"errors"
)

func nativeStack() stack { return portableStack{} }

func runOpenings(context.Context, Job, *csv.Writer, func()) error { return errors.ErrUnsupported }
