package testbed

import (
	"errors"
	"fmt"
	"slices"

	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// AddGuest puts a host behind the device, as Docker and libvirt do: the device is its router, and translates its addresses.
func (d *Device) AddGuest() (err error) {
	d.Guest, err = sandbox.NewHost("guest")
	if err != nil {
		return err
	}
	link := d.Layout.Guest
	if slices.Contains(d.Layout.IdleLinks, link) {
		err = d.IP("link delete dev " + link)
	}
	return errors.Join(
		err,
		simnet.Forward(d.Host),
		sandbox.Link(d.Host, link, d.Guest, "eth0"),
		d.IP(
			fmt.Sprintf("address add %s/24 dev %s", guestRouter.V4, link),
			fmt.Sprintf("address add %s/64 dev %s nodad", guestRouter.V6, link),
		),
		d.Guest.IP(
			fmt.Sprintf("address add %s/24 dev eth0", guestRouter.V4.Next()),
			fmt.Sprintf("address add %s/64 dev eth0 nodad", guestRouter.V6.Next()),
			fmt.Sprintf("route add 0.0.0.0/0 via %s", guestRouter.V4),
			fmt.Sprintf("route add ::/0 via %s", guestRouter.V6),
		),
		d.TranslateGuest(),
	)
}

// TranslateGuest loads the guest's NAT, if there is a guest. It has to be called again after rules that may have flushed all others.
func (d *Device) TranslateGuest() error {
	if d.Guest == nil {
		return nil
	}
	return d.Firewall(fmt.Sprintf(`add table inet guests; flush table inet guests
	table inet guests {
		chain translate { type nat hook postrouting priority srcnat; iifname %q masquerade; }
	}`, d.Layout.Guest))
}
