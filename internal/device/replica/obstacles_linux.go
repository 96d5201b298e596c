package replica

import (
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
)

// Obstacles names what has a say in where this machine's packets go, and cannot be copied.
func Obstacles(state *network.State, listing firewall.Listing) (names []string) {
	if HasIPsecPolicies() {
		names = append(names, "IPsec policies")
	}
	if listing.AsksAProgram() {
		names = append(names, "firewall rules that ask a running program")
	}
	if hasCgroupPrograms() {
		names = append(names, "eBPF programs on its sockets")
	}
	if hasNetfilterPrograms() {
		names = append(names, "eBPF programs in its firewall")
	}
	for _, link := range slices.Concat(state.LinksOf(network.RoleUplink), state.LinksOf(network.RoleTunnel)) {
		if hasPrograms(link.Index, ebpf.AttachTCXEgress, 0) || hasOutgoingFilters(link.Index) {
			names = append(names, fmt.Sprintf("eBPF programs or tc filters on %s", link.Name))
		}
	}
	return names
}

// HasIPsecPolicies reports whether the kernel encrypts or blocks some outgoing packets by policy.
func HasIPsecPolicies() bool {
	policies, _ := netlink.XfrmPolicyList(netlink.FAMILY_ALL) // It fails on a kernel without IPsec.
	return slices.ContainsFunc(policies, func(policy netlink.XfrmPolicy) bool { return policy.Dir == netlink.XFRM_DIR_OUT })
}

func hasPrograms(target int, hook ebpf.AttachType, flags uint32) bool {
	found, err := bpflink.QueryPrograms(bpflink.QueryOptions{Target: target, Attach: hook, QueryFlags: flags})
	return err == nil && len(found.Programs) > 0
}

// hasCgroupPrograms looks at those that apply to this process, and so to the programs beside it.
func hasCgroupPrograms() bool {
	const effective = 1 // BPF_F_QUERY_EFFECTIVE includes the programs of the cgroups above.
	cgroup, err := os.Open(network.OwnCgroup())
	if err != nil {
		return false
	}
	defer func() { _ = cgroup.Close() }()
	hooks := []ebpf.AttachType{
		ebpf.AttachCGroupInetEgress, ebpf.AttachCGroupInetSockCreate,
		ebpf.AttachCGroupInet4Connect, ebpf.AttachCGroupInet6Connect, ebpf.AttachCGroupUDP4Sendmsg, ebpf.AttachCGroupUDP6Sendmsg,
	}
	return slices.ContainsFunc(hooks, func(hook ebpf.AttachType) bool { return hasPrograms(int(cgroup.Fd()), hook, effective) })
}

func hasNetfilterPrograms() bool {
	var attached bpflink.Iterator
	defer attached.Close()
	for attached.Next() {
		info, err := attached.Link.Info()
		if err == nil && info.Type == unix.BPF_LINK_TYPE_NETFILTER {
			return true
		}
	}
	return false
}

// hasOutgoingFilters leaves out those for incoming packets, which have no say in what leaves.
func hasOutgoingFilters(index int) bool {
	parents := []uint32{netlink.HANDLE_MIN_EGRESS}
	queues, _ := netlink.QdiscList(linkAt(index))
	for _, queue := range queues {
		if queue.Attrs().Parent != netlink.HANDLE_INGRESS && queue.Attrs().Handle != 0 {
			parents = append(parents, queue.Attrs().Handle)
		}
	}
	return slices.ContainsFunc(parents, func(parent uint32) bool {
		filters, _ := netlink.FilterList(linkAt(index), parent)
		return len(filters) > 0
	})
}
