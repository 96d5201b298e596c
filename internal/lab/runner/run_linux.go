package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/client"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/simnet"
)

// minSpares is the fewest extra repetitions that spoilt ones may cause on one network.
const minSpares = 4

// Runner is one run, inside a sandbox.
type Runner struct {
	Job
	VPN     client.Client
	Program string // the path of dyetrace
	// Progress hears of each repetition when it is in the bundle.
	Progress func(scenario protocol.Scenario, r judge.Repetition, took time.Duration)

	rig      *rig.Rig
	out      *bundle.Writer
	record   bundle.Run
	versions map[string]string // of the browsers
	// worked and failed say whether a tunnel has ever come up, and ever not.
	worked, failed bool
}

// Run fills an empty folder. However it ends, the bundle there is readable, and it is
// marked complete only if every repetition was done.
func (r *Runner) Run(ctx context.Context, folder *os.Root) (err error) {
	scenarios, err := protocol.Select(r.Scenarios)
	if err != nil {
		return err
	}
	r.out, r.versions = bundle.NewWriter(folder), map[string]string{}
	if err := r.out.Commit(false); err != nil {
		return err
	}
	if r.rig, err = rig.New(r.Program); err != nil {
		return fmt.Errorf("build the sandbox: %w", err)
	}
	defer r.rig.Close()
	if err := r.begin(scenarios); err != nil {
		return err
	}
	for _, scenario := range scenarios {
		if err := r.runScenario(ctx, scenario); err != nil {
			return err
		}
	}
	return r.out.Commit(true)
}

func (r *Runner) begin(scenarios []protocol.Scenario) error {
	tested, err := r.VPN.Serve(r.rig)
	if err != nil {
		return fmt.Errorf("start the VPN server: %w", err)
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad pointer
	tested.System = fmt.Sprintf("Linux %s %s", unix.ByteSliceToString(system.Release[:]), unix.ByteSliceToString(system.Machine[:]))
	tested.Client, tested.Network = r.Title(), "a simulated internet, sealed in namespaces"
	r.record = bundle.Run{
		Started: time.Now().UTC(), Tool: r.Tool, Rig: "sandbox", Tested: tested, OwnFirewall: r.Firewall != "", Endpoint: r.rig.Endpoint.Endpoint, Tunnels: []string{simnet.Tunnel},
		ProtectedResolvers: slices.Concat(simnet.TunnelServer.All(), simnet.VPNAddress.All()),
	}
	for _, prefix := range simnet.PublicRanges() {
		r.record.TreatAsPublic = append(r.record.TreatAsPublic, netip.MustParsePrefix(prefix))
	}
	for _, scenario := range scenarios {
		r.record.Plan = append(r.record.Plan, bundle.Planned{Scenario: scenario.ID, ProtocolVersion: scenario.Version(), Repetitions: r.wanted(scenario)})
	}
	if r.Firewall != "" {
		err = r.out.Write(bundle.FirewallFile, func(w io.Writer) error {
			_, err := io.WriteString(w, r.Firewall)
			return err
		})
	}
	return errors.Join(err, r.out.WriteJSON(bundle.RunFile, r.record), r.out.Commit(false))
}

func (r *Runner) wanted(scenario protocol.Scenario) int {
	if scenario.Protocol == nil {
		return 1
	}
	return r.Repetitions
}

func (r *Runner) runScenario(ctx context.Context, scenario protocol.Scenario) error {
	number := 0
	for _, network := range scenario.Networks {
		for left, spares := r.wanted(scenario), max(minSpares, r.wanted(scenario)); left > 0; {
			if err := ctx.Err(); err != nil {
				return err
			}
			number++
			started := time.Now()
			err := r.repeat(ctx, scenario, network, number)
			if err := errors.Join(err, r.out.Commit(false)); err != nil {
				return fmt.Errorf("%s: %w", bundle.Folder(scenario.ID, number), err)
			}
			var judged judge.Repetition
			if scenario.Protocol != nil {
				b, err := bundle.Open(r.out.FS())
				if err != nil {
					return err
				}
				judged = judge.OneRepetition(b, r.record, scenario, number)
			}
			r.Progress(scenario, judged, time.Since(started))
			if judged.Spoilt && spares > 0 {
				spares--
			} else {
				left--
			}
		}
	}
	return nil
}
