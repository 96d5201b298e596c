package sandboxrig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/netsim/simnet"
)

func checkRulePrograms(rules ownrules.Set) (checks []prereq.Check) {
	if slices.ContainsFunc(rules, ownrules.File.IsCommands) {
		checks = append(checks, prereq.Program(ownrules.Confiner, "bubblewrap"))
	}
	usesIptables := func(f ownrules.File) bool {
		return f.Kind == ownrules.Iptables || f.Kind == ownrules.IP6tables || f.IsCommands() && strings.Contains(f.Text, "tables ")
	}
	if slices.ContainsFunc(rules, usesIptables) {
		checks = append(checks, prereq.Program("iptables-restore", "iptables"))
	}
	if slices.ContainsFunc(rules, ownrules.File.UsesUFW) {
		checks = append(checks, prereq.Program("ufw", "ufw"))
	}
	return checks
}

// FitToRules must be called inside a sandbox. It tries the user's rules, and completes the setup so that they fit the device.
func FitToRules(ctx context.Context, setup rig.Setup) (rig.Setup, error) {
	trial, err := setup.Firewall.Try(ctx, setup.Layout)
	if err != nil {
		return setup, err
	}
	fitting, err := ownrules.Fit(trial.Listing, wishOf(setup))
	if errors.Is(err, ownrules.ErrNoFilter) {
		return setup, fmt.Errorf("%s: %s", setup.Firewall.Title(), strings.Join(slices.Concat([]string{err.Error()}, trial.Notes), ". "))
	}
	if err != nil {
		return setup, err
	}
	setup.Firewall = trial.Set
	setup.Layout = fitting.Layout
	setup.Assumptions = slices.Concat(fitting.Assumptions, trial.Notes)
	if setup.ClientIsDefault && fitting.SuitsOpenVPN && !setup.Firewall.AsksWireGuard() {
		setup.Client = "ovpn-open"
	}
	if reference, _ := vpn.Find(setup.Client); setup.Server == nil && reference.App == vpn.WireGuard && setup.Layout.OverTCP {
		return setup, errors.New("the rules let the tunnel out only over TCP, which WireGuard does not use, so they take --vpn ovpn-open")
	}
	return setup, nil
}

func wishOf(setup rig.Setup) ownrules.Wish {
	wish := ownrules.Wish{Layout: setup.Layout, IsSealed: setup.Server == nil, HasDriver: setup.Driver != nil}
	reference, _ := vpn.Find(setup.Client)
	switch {
	case setup.ClientIsDefault:
	case reference.App == vpn.OpenVPN:
		wish.UsualPort = testbed.OpenVPNPort
	default:
		wish.UsualPort = simnet.WireGuardPort
	}
	return wish
}
