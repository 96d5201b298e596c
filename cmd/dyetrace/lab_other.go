//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dyetrace/internal/lab/runner"
)

// A run ends at its diagnosis here, so what follows that is never reached.

func diagnose(runner.Job) []runner.Check {
	return []runner.Check{{Name: "namespaces", Detail: "the sandbox is made of Linux namespaces, and this is not Linux"}}
}

func labPrivilegeHint() string {
	return "use a Linux machine or virtual machine; 'dyetrace lab judge' works here"
}

func checkFirewall(*cobra.Command, *settings, string) error { return errors.ErrUnsupported }

func runSandboxed(context.Context, runner.Job, string) (bool, error) {
	return false, errors.ErrUnsupported
}

func handOver(string) {}

func labInnerCommands() []*cobra.Command { return nil }
