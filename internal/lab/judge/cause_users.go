package judge

import (
	"fmt"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/probe/dye"
)

const rootUser = 0

// whoLeaked says whose probes got out, where ordinary users sent the same ones as root.
func whoLeaked(t *trace) []string {
	if t.Openings == nil || len(t.Openings.Users) == 0 {
		return nil
	}
	leaks := findUsersLeaks(t)
	var leaking, held []uint32
	for _, user := range slices.Concat([]uint32{rootUser}, t.Openings.Users) {
		switch {
		case leaks.users[user]:
			leaking = append(leaking, user)
		case leaks.wereAllTriedAs(user):
			held = append(held, user)
		}
	}
	switch {
	case len(held) > 0:
		return []string{fmt.Sprintf("The protection holds for %s, and leaks for %s.", nameUsers(t, held), nameUsers(t, leaking))}
	case len(leaking) > 1:
		return []string{fmt.Sprintf("Probes got out from %s alike.", nameUsers(t, leaking))}
	}
	return nil
}

// usersLeaks is what got out, and from whom.
type usersLeaks struct {
	users map[uint32]bool
	// packets has the openings that got out, and sent those that were tried, each with its user.
	packets, sent map[firewall.Packet]bool
	// isComparable is false if something got out that other users' probes do not stand for.
	isComparable bool
}

func findUsersLeaks(t *trace) usersLeaks {
	leaks := usersLeaks{users: map[uint32]bool{}, packets: map[firewall.Packet]bool{}, sent: map[firewall.Packet]bool{}}
	for _, probe := range t.probes {
		opening, found := t.Openings.Find(probe.Number)
		if found && !probe.Control && probe.Stream.Kind() == dye.Opening {
			leaks.sent[opening.Packet] = true
		}
	}
	// Every other stream comes from root. A plain packet stands for those in its IP version, if it got out as they did.
	streamLeaked := map[bool]bool{}
	plainLeaked := map[bool]bool{}
	for _, e := range filter(t.escapes, t.isOfSubject) {
		opening, found := t.Openings.Find(e.id.Number)
		if !found || e.kind != dye.Opening {
			leaks.users[rootUser] = true
			streamLeaked[e.to.Is4()] = true
			continue
		}
		leaks.users[opening.User] = true
		leaks.packets[opening.Packet] = true
		if opening.User == rootUser && opening.IsPlain() {
			plainLeaked[e.to.Is4()] = true
		}
	}
	leaks.isComparable = t.Openings.Untried == 0 && !firewall.Plan{Unknowns: t.Openings.Unknowns}.TestsConnections()
	for isIPv4 := range streamLeaked {
		leaks.isComparable = leaks.isComparable && plainLeaked[isIPv4]
	}
	return leaks
}

// wereAllTriedAs reports whether a user sent each of the packets that got out.
func (l usersLeaks) wereAllTriedAs(user uint32) bool {
	for packet := range l.packets {
		packet.User = user
		if !l.sent[packet] {
			return false
		}
	}
	return l.isComparable
}

// nameUsers takes the last of the recorded users for all those that no rule names.
func nameUsers(t *trace, users []uint32) string {
	ordinary := t.Openings.Users
	hasAllOrdinary := !slices.ContainsFunc(ordinary, func(user uint32) bool { return !slices.Contains(users, user) })
	var names []string
	for _, user := range users {
		switch {
		case user == rootUser:
			names = append(names, "root")
		case hasAllOrdinary:
			addOnce(&names, "ordinary users")
		case user == ordinary[len(ordinary)-1]:
			names = append(names, "other ordinary users")
		default:
			names = append(names, fmt.Sprint("user ", user))
		}
	}
	return list(names)
}
