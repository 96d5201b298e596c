package ownrules

import (
	"testing"

	"dyetrace/internal/expect"
)

func TestOnlyTheKeepingAtAScriptsEndIsTurnedOff(t *testing.T) {
	const rule = "iptables -P OUTPUT DROP\n"
	for ending, want := range map[string]string{
		"sudo iptables-save > /etc/iptables/rules.v4\n":               "true\n",
		"ip6tables-save | sudo tee /etc/iptables/rules.v6\necho done": "true\necho done",
		"netfilter-persistent save\n\nsystemctl enable nftables\n":    "true\n\ntrue\n",
	} {
		expect.Equal(t, ending, withoutKeeping(rule+ending), rule+want)
	}
	for _, ending := range []string{
		"iptables-save > /tmp/rules\nip6tables-restore < /tmp/rules",
		"iptables-save | grep -v DROP | iptables-restore",
		"iptables-save > /tmp/rules; iptables -F",
		"systemctl enable --now nftables",
	} {
		expect.Equal(t, ending, withoutKeeping(rule+ending), rule+ending)
	}
}
