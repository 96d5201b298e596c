package preflight

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
)

// CheckPorts keeps a gateway's DHCP server off a network that is in use.
func CheckPorts(ctx context.Context, ports []string) error {
	machine, err := Snapshot(ctx)
	if err != nil {
		return err
	}
	for i, port := range ports {
		if slices.Contains(ports[:i], port) {
			return fmt.Errorf("%s is named twice", port)
		}
		if err := checkPort(port, machine.Interfaces); err != nil {
			return err
		}
	}
	return nil
}

func checkPort(port string, interfaces []bundle.Interface) error {
	link, err := net.InterfaceByName(port)
	if err != nil {
		return fmt.Errorf("this machine has no interface %q", port)
	}
	index := slices.IndexFunc(interfaces, func(each bundle.Interface) bool { return each.Name == port })
	switch {
	case index < 0 || !interfaces[index].Ethernet:
		return fmt.Errorf("%s is neither Ethernet nor Wi-Fi", port)
	case link.Flags&net.FlagUp == 0:
		return fmt.Errorf("%s is down; bring it up with 'ip link set %[1]s up'", port)
	case interfaces[index].InUse():
		return fmt.Errorf("%s has an address, so it is on a network already, and the gateway's DHCP server would disturb that", port)
	}
	if master, err := os.Readlink("/sys/class/net/" + port + "/master"); err == nil {
		return fmt.Errorf("%s is a part of %s; name that, or take it out", port, strings.TrimPrefix(master, "../"))
	}
	return nil
}
