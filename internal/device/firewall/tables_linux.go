package firewall

import (
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// tablesInKernel lists the tables of nftables. It leaves the family empty unless that is ip or ip6.
func tablesInKernel() (tables []tableName, err error) {
	const headerLength = 4 // This is struct nfgenmsg, which begins with the family.
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	answers, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETTABLE, Flags: netlink.Request | netlink.Dump},
		Data:   make([]byte, headerLength),
	})
	if errors.Is(err, unix.EINVAL) { // The kernel has no nftables.
		return nil, nil
	}
	for _, answer := range answers {
		var table tableName
		switch answer.Data[0] {
		case unix.NFPROTO_IPV4:
			table.family = "ip"
		case unix.NFPROTO_IPV6:
			table.family = "ip6"
		}
		attributes, err := netlink.NewAttributeDecoder(answer.Data[headerLength:])
		if err != nil {
			return nil, err
		}
		for attributes.Next() {
			if attributes.Type() == unix.NFTA_TABLE_NAME {
				table.name = attributes.String()
			}
		}
		tables = append(tables, table)
	}
	return tables, err
}
