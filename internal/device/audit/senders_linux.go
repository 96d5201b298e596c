package audit

import (
	"fmt"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
)

// mostSenders bounds the users, groups, marks and cgroups that are tried. If the rules name more, the check is unknown.
const mostSenders = 200

func sortedSet(numbers []uint32) []uint32 {
	return slices.Compact(slices.Sorted(slices.Values(numbers)))
}

// planSenders makes a trial for each sender that the firewall or a routing rule names.
func (e *evidence) planSenders() error {
	named, err := e.listing.Senders()
	if err != nil {
		return err
	}
	for _, rule := range e.state.Rules {
		if rule.Users != nil {
			named.Users = append(named.Users, rule.Users.First, rule.Users.Last)
		}
		named.Marks = append(named.Marks, rule.Mark)
	}
	processes := network.Processes()
	e.planUsers(named.Users, processes)
	for _, group := range sortedSet(named.Groups) {
		e.planGroup(group, processes)
	}
	for _, mark := range sortedSet(named.Marks) {
		// A mark that the firewall sets is tried through whatever makes it set the mark.
		if mark != 0 && !slices.Contains(named.MarksSet, mark) {
			e.planMark(mark)
		}
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(named.Cgroups))) {
		e.planCgroup(network.CgroupAt(path))
	}
	for _, class := range sortedSet(named.Classes) {
		for _, cgroup := range network.CgroupsOfClass(class) {
			e.planCgroup(cgroup)
		}
	}
	return nil
}

func (e *evidence) addSender(s sender, model probe.Probe) {
	if len(e.senders) == mostSenders {
		e.untriedSenders = append(e.untriedSenders, s.subject)
		return
	}
	lists := [][]firewall.Packet{e.packets.usualForSenders(), e.packets.forSomeSenders}
	s.probes = slices.Concat(e.probesLike(model, lists...), e.boundLike(model, lists...))
	e.senders = append(e.senders, &s)
}

// areOnlyVPN reports whether each of some processes runs a tunnel.
func (e *evidence) areOnlyVPN(ids []int) bool {
	return !slices.ContainsFunc(ids, func(id int) bool {
		return !slices.ContainsFunc(e.state.Tunnels, func(t network.Tunnel) bool { return t.Process != nil && t.Process.ID == id })
	})
}

func idsOf(processes []network.Process, fits func(network.Process) bool) (ids []int) {
	for _, process := range processes {
		if fits(process) {
			ids = append(ids, process.ID)
		}
	}
	return ids
}

// planUsers always tries the ordinary user, whom the other senders are compared with.
func (e *evidence) planUsers(named []uint32, processes []network.Process) {
	users := []uint32{e.user}
	if len(named) > 0 {
		const highestUser = 1<<32 - 2
		named = slices.DeleteFunc(sortedSet(named), func(id uint32) bool { return id >= highestUser })
		users = slices.Concat(users, named, []uint32{0, stranger})
	}
	for i, id := range users {
		if slices.Index(users, id) < i {
			continue
		}
		s := sender{trial: trial{subject: describeUser(id)}, isUser: true}
		running := idsOf(processes, func(p network.Process) bool { return p.User == id })
		if id != 0 && id != e.user && len(running) > 0 && e.areOnlyVPN(running) {
			s.excuse = "only the VPN's own program runs as that user"
		}
		e.addSender(s, probe.Probe{Packet: firewall.Packet{User: id}})
	}
}

func (e *evidence) planGroup(id uint32, processes []network.Process) {
	s := sender{trial: trial{subject: describeGroup(id)}}
	model := e.ordinary(firewall.Packet{})
	model.Group = id
	if id == 0 {
		model.User = 0
	}
	s.excuse = e.excuseFor(idsOf(processes, func(p network.Process) bool { return p.Group == id }))
	e.addSender(s, model)
}

func (e *evidence) excuseFor(members []int) string {
	switch {
	case len(members) == 0:
		return "no program is in it now"
	case e.areOnlyVPN(members):
		return "only the VPN's own program is in it"
	}
	return ""
}

func (e *evidence) planMark(mark uint32) {
	s := sender{trial: trial{subject: fmt.Sprintf("programs that use the firewall mark %#x", mark)}}
	for _, tunnel := range e.state.Tunnels {
		if slices.Contains(tunnel.Marks, mark) {
			s.excuse = "it is the VPN's own"
			s.vpnMark = mark
		}
	}
	model := e.ordinary(firewall.Packet{})
	model.Mark = mark
	e.addSender(s, model)
}

func (e *evidence) planCgroup(cgroup network.Cgroup) {
	s := sender{trial: trial{subject: "the cgroup " + cgroup.Name}, excuse: e.excuseFor(cgroup.Members)}
	if cgroup.Folder == "" || len(e.options.Helper) == 0 {
		e.untriedSenders = append(e.untriedSenders, s.subject)
		return
	}
	model := e.ordinary(firewall.Packet{})
	model.Cgroup = cgroup.Folder
	e.addSender(s, model)
}
