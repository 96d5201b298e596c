//go:build !linux

package audit

import (
	"context"
	"errors"

	"dyetrace/internal/device/network"
)

func (e *evidence) collect(ctx context.Context) error {
	e.limit = &obstacle{
		cause: "Only on Linux can the audit read the firewall and rehearse on a copy.",
		fix:   "To test the kill switch here, open /watch on a dyetrace site, and then cut the VPN's connection.",
	}
	router, err := network.NewRouter(e.state)
	if err != nil {
		return err
	}
	defer router.Close()
	err = e.collectPlainly(ctx, router)
	// These systems' firewalls may drop a packet without telling its sender, and stopping bound sockets is a firewall's job.
	doubtEscapes(e.bound.results, "this system does not tell a program whether its firewall dropped a packet")
	return err
}

// KillSwitch needs Linux.
func (Report) KillSwitch(bool) (KillSwitch, error) {
	return KillSwitch{}, errors.New("a kill switch can be written only on Linux")
}
