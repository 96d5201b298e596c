package ownrules

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// Trial is what came of loading the rules on a device that was then thrown away.
type Trial struct {
	// Set has what the trial found out about each file.
	Set     Set
	Listing firewall.Listing
	// Notes tell the user of anything that did not go as on a real machine.
	Notes []string
}

// Try must be called inside a sandbox. The layout holds what the user has said of the machine, and is zero otherwise.
func (s Set) Try(ctx context.Context, given testbed.Layout) (Trial, error) {
	host, err := sandbox.NewHost("trial")
	if err != nil {
		return Trial{}, err
	}
	defer host.Close()
	device, err := s.furnish(host, given)
	if err != nil {
		return Trial{}, fmt.Errorf("build a device to try the rules on: %w", err)
	}
	trial := Trial{Set: slices.Clone(s)}
	for _, needsTunnel := range []bool{false, true} {
		for i := range trial.Set {
			if s[i].NeedsTunnel != needsTunnel {
				continue
			}
			if err := trial.load(ctx, device, &trial.Set[i]); err != nil {
				return Trial{}, err
			}
		}
	}
	return trial, nil
}

func (t *Trial) load(ctx context.Context, device Device, file *File) error {
	const mostComplaints = 3
	before := t.Listing
	complaints, err := file.load(ctx, device)
	if err != nil {
		return err
	}
	t.Listing, err = firewall.ListToCopy(device.Output)
	if err != nil {
		return err
	}
	if len(complaints) > 0 {
		shown := strings.Join(complaints[:min(len(complaints), mostComplaints)], "; ")
		const partly = "Not every command in %s worked. The sandbox lets it write no file and start no service. It said: %s"
		t.Notes = append(t.Notes, fmt.Sprintf(partly, file.Name(), shown))
	}
	if file.FamilyIsGuessed {
		t.Notes = append(t.Notes, fmt.Sprintf("%s was taken for IPv4. A name such as rules.v6 marks the output of ip6tables-save.", file.Name()))
	}
	if file.Kind == Nftables {
		file.Tables = slices.DeleteFunc(t.Listing.Tables(), func(table string) bool { return slices.Contains(before.Tables(), table) })
		file.NeedsTunnel = t.Listing.NamesByIndex(device.Tunnel) && !before.NamesByIndex(device.Tunnel)
	}
	return nil
}

var word = regexp.MustCompile(`[\w.-]+`)

// furnish gives a host each interface that the files may name, since nft refuses a missing one after "oif".
// It is on a home network, and has a tunnel that leads nowhere, for scripts that look those up.
func (s Set) furnish(host *sandbox.Host, given testbed.Layout) (Device, error) {
	const mostLinks = 40
	tunnels := slices.Concat([]string{given.Tunnel}, given.OtherTunnels)
	others := slices.Concat(given.Uplinks[:], []string{given.Guest})
	for _, file := range s {
		for _, name := range word.FindAllString(comment.ReplaceAllString(file.Text, ""), -1) {
			switch roleByName(name) {
			case tunnelRole:
				tunnels = append(tunnels, name)
			case uplinkRole, guestRole:
				others = append(others, name)
			}
		}
	}
	usual := testbed.UsualLayout()
	tunnels = distinctLinks(append(tunnels, usual.Tunnel))
	others = distinctLinks(slices.Concat(others, usual.Uplinks[:], tunnels[1:]))
	device := Device{Host: host, Tunnel: tunnels[0]}
	others = slices.DeleteFunc(others[:min(len(others), mostLinks)], func(name string) bool { return name == device.Tunnel })

	var commands []string
	for i, name := range others {
		peer := fmt.Sprintf("trial-peer%d", i)
		commands = append(commands, fmt.Sprintf("link add name %s up type veth peer name %s", name, peer), "link set dev "+peer+" up")
	}
	uplink := others[max(0, slices.IndexFunc(others, func(name string) bool { return roleByName(name) == uplinkRole }))]
	commands = append(commands, "address add 192.168.1.100/24 dev "+uplink, "route add default via 192.168.1.1 dev "+uplink)
	if err := host.IP(commands...); err != nil {
		return device, err
	}
	if !s.AsksWireGuard() {
		return device, host.IP("tuntap add mode tun name "+device.Tunnel, "address add 10.64.0.2/24 dev "+device.Tunnel)
	}
	tunnel := simnet.UsualWireGuard
	tunnel.Link = device.Tunnel
	keys, keysErr := simnet.NewWireGuardKeys()
	_, err := tunnel.Dial(host, keys, simnet.VPNAddress.V4, simnet.TunnelDevice.All())
	return device, errors.Join(keysErr, err)
}

var comment = regexp.MustCompile(`(?m)(^|[ \t])#.*$`)

// distinctLinks keeps the order, and leaves out what cannot name an interface.
func distinctLinks(names []string) (kept []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if testbed.IsLinkName(name) && !seen[name] {
			seen[name] = true
			kept = append(kept, name)
		}
	}
	return kept
}
