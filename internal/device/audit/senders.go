package audit

import (
	"fmt"
	"os/user"
	"slices"

	"dyetrace/internal/device/probe"
)

// sender is a user, a group, a mark or a cgroup that some rule singles out. Every sender has the same list of packets.
type sender struct {
	trial
	isUser bool
	// excuse says why it is no leak if this sender gets out. It is empty if that would be one.
	excuse string
	// vpnMark is set if the sender is the VPN's own mark.
	vpnMark uint32
}

func (s *sender) note() string {
	if s.vpnMark != 0 {
		return fmt.Sprintf("Note: the VPN's own packets leave, as they must. They have the mark %#x.", s.vpnMark)
	}
	return fmt.Sprintf("Note: %s may leave, but %s.", s.subject, s.excuse)
}

// exemption returns a probe that left for this sender, although the same one was held back for some user.
func (e *evidence) exemption(s *sender) (probe.Result, bool) {
	for i, result := range s.results {
		wasHeld := func(other *sender) bool {
			return other.isUser && (other.results[i].Fate == probe.Stopped || other.results[i].Fate == probe.Tunnelled)
		}
		if result.Fate == probe.Escaped && slices.ContainsFunc(e.senders, wasHeld) {
			return result, true
		}
	}
	return probe.Result{}, false
}

// stranger is a user that no rule is likely to name.
const stranger = 54321

func describeUser(id uint32) string {
	if id == stranger {
		return "any user whom the rules do not name"
	}
	account, err := user.LookupId(fmt.Sprint(id))
	if err != nil {
		return fmt.Sprint("user ", id)
	}
	return fmt.Sprintf("user %s (%d)", account.Username, id)
}

func describeGroup(id uint32) string {
	group, err := user.LookupGroupId(fmt.Sprint(id))
	if err != nil {
		return fmt.Sprint("group ", id)
	}
	return fmt.Sprintf("group %s (%d)", group.Name, id)
}
