// Package preflight finds out whether a job can run, before anything on the machine is changed.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"dyetrace/internal/device/system"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/snapshot"
	"dyetrace/internal/netsim/process"
)

// These hints say what the server and a gateway's ports have to be.
const (
	ServerHint = "it is a 'dyetrace serve --lab-key KEY' of your own, with --host or --domain; " +
		"pass the same key, and --server-ca if its certificate is not a public one"
	PortHint = "name a spare Ethernet port, or the Wi-Fi interface of an access point, that has no address"
)

// extendPath adds the folders in which Debian and macOS keep most of the lab's programs to this process's PATH.
func extendPath() {
	if runtime.GOOS != "windows" {
		_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	}
}

// Snapshot reads this machine's interfaces, routes and resolvers.
func Snapshot(ctx context.Context) (bundle.Snapshot, error) {
	extendPath()
	if runtime.GOOS == "linux" {
		return snapshot.Take(ctx, &process.Local{})
	}
	return system.Take(ctx, runtime.GOOS, system.Exec)
}

// CheckMachine checks the programs and the privileges that a job needs.
func CheckMachine(job run.Job) []prereq.Check {
	extendPath()
	return run.Diagnose(job)
}

// CheckAll checks the machine, and also the job's server and a gateway's ports.
func CheckAll(ctx context.Context, job run.Job) []prereq.Check {
	checks := CheckMachine(job)
	if job.Server != nil {
		checks = append(checks, serverCheck(ctx, *job.Server))
	}
	if job.Capabilities().NeedsPorts {
		checks = append(checks, portsCheck(ctx, job.Ports))
	}
	return checks
}

func serverCheck(ctx context.Context, named endpoint.Server) prereq.Check {
	if named.Origin == "" {
		return prereq.Check{Name: "server", OK: true, Detail: "none named, so a run can fail and cannot pass"}
	}
	server, err := endpoint.Learn(ctx, named.Origin, named.Key, named.Authority)
	if err != nil {
		return prereq.Check{Name: "server", Detail: named.Origin + ": " + err.Error(), Hint: ServerHint}
	}
	detail := server.Name() + " takes this lab key"
	if server.LacksZone() {
		detail += "; it has no zone, so the DNS test cannot pass"
	}
	return prereq.Check{Name: "server", OK: true, Detail: detail}
}

func portsCheck(ctx context.Context, ports []string) prereq.Check {
	if err := CheckPorts(ctx, ports); err != nil {
		return prereq.Check{Name: "ports", Detail: err.Error(), Hint: PortHint}
	}
	if len(ports) == 0 {
		return prereq.Check{Name: "ports", OK: true, Detail: "none named; a run needs --lan, so pass it here to see if it can be used"}
	}
	return prereq.Check{Name: "ports", OK: true, Detail: strings.Join(ports, " and ") + " can be used"}
}

// AbsentServer says why a run has no server. Such a run can still prove a leak.
type AbsentServer struct {
	Reason string
	// Cause is why the server could not be reached. It is nil if none was named.
	Cause error
}

func (a *AbsentServer) Error() string {
	return a.Reason
}

// FindServer asks the server that the user named for its zone and its addresses.
// The error is an *AbsentServer, unless the server answered and refused.
func FindServer(ctx context.Context, named endpoint.Server) (endpoint.Server, error) {
	if named.Origin == "" {
		return endpoint.Server{}, &AbsentServer{Reason: "no server was named"}
	}
	server, err := endpoint.Learn(ctx, named.Origin, named.Key, named.Authority)
	if _, refused := errors.AsType[*endpoint.Refusal](err); refused {
		return endpoint.Server{}, fmt.Errorf("%s: %w", named.Origin, err)
	}
	if err != nil {
		return endpoint.Server{}, &AbsentServer{Reason: named.Origin + " could not be reached", Cause: err}
	}
	return server, nil
}
