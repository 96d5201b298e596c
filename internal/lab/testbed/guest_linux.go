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
	guest := d.Layout.GuestAddresses()
	if slices.Contains(d.Layout.IdleLinks, link) {
		err = d.IP("link delete dev " + link)
	}
	return errors.Join(
		err,
		simnet.Forward(d.Host),
		sandbox.Link(d.Host, link, d.Guest, "eth0"),
		d.IP(
			fmt.Sprintf("address add %s/24 dev %s", guest.V4.Prev(), link),
			fmt.Sprintf("address add %s/64 dev %s nodad", guest.V6.Prev(), link),
		),
		d.Guest.IP(
			fmt.Sprintf("address add %s/24 dev eth0", guest.V4),
			fmt.Sprintf("address add %s/64 dev eth0 nodad", guest.V6),
			fmt.Sprintf("route add 0.0.0.0/0 via %s", guest.V4.Prev()),
			fmt.Sprintf("route add ::/0 via %s", guest.V6.Prev()),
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
