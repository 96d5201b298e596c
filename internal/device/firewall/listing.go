// Package firewall reads a Linux machine's loaded rules, those of nftables and of both kinds
// of iptables, and works out which packets they may let out to the internet.
//
// The rules only say what to try. A test that no packet's fields decide, such as of a mark
// or a connection's state, is taken to hold and to fail, so a plan may have probes that cannot get out.
// Sending them and watching the uplink is what decides.
//
// Only List, Load and Sender touch the machine. All else is a pure function of a Listing.
package firewall

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
)

// Listing is what the machine's own programs print of its rules.
type Listing struct {
	Nftables string  `json:"nftables"` // from nft -j -n list ruleset
	Iptables []Saved `json:"iptables,omitempty"`
	Ipsets   string  `json:"ipsets,omitempty"` // from ipset save
	// NftText is from nft -a list ruleset. Only ListToCopy fills it.
	NftText string `json:"nftables_text,omitempty"`

	// parsed is Nftables, once it has been read.
	parsed *nftRuleset
}

func (l Listing) ruleset() (*nftRuleset, error) {
	if l.parsed != nil {
		return l.parsed, nil
	}
	return parseNftables(l.Nftables)
}

// Parsed returns a listing that is quicker to ask many times. One that cannot be read stays as it is.
func (l Listing) Parsed() Listing {
	ruleset, err := l.ruleset()
	if err == nil {
		l.parsed = ruleset
	}
	return l
}

// Saved is what one of the iptables-save programs prints.
type Saved struct {
	IPv6   bool   `json:"ipv6"`
	Legacy bool   `json:"legacy"`
	Text   string `json:"text"`
}

func (s Saved) program() string {
	name := "iptables"
	if s.IPv6 {
		name = "ip6tables"
	}
	if s.Legacy {
		return name + "-legacy"
	}
	return name + "-nft"
}

func (s Saved) nftFamily() string {
	if s.IPv6 {
		return "ip6"
	}
	return "ip"
}

// Runner runs a program on the machine, and returns what it printed.
type Runner func(program string, args ...string) (string, error)

// legacyTablesScript names the kernel's lists of legacy tables that are not empty. Asking iptables would load its modules.
const legacyTablesScript = `for list in ip_tables_names ip6_tables_names; do
	if [ -e /proc/net/$list ]; then
		names=$(cat /proc/net/$list)
		if [ -n "$names" ]; then echo $list; fi
	fi
done`

// List needs root. It changes nothing, and runs iptables and ipset only if some rule is theirs.
func List(run Runner) (listing Listing, err error) {
	listing.Nftables, err = run("nft", "-j", "-n", "list", "ruleset")
	if err != nil {
		return listing, fmt.Errorf("list the rules of nftables: %w", err)
	}
	listing.parsed, err = parseNftables(listing.Nftables)
	if err != nil {
		return listing, err
	}
	return listing.withIptables(run)
}

// ListToCopy lists the rules of the calling thread's network, with all that Load and Explain need. It can do without nft
// where every table is one of iptables.
func ListToCopy(run Runner) (Listing, error) {
	if _, err := exec.LookPath("nft"); errors.Is(err, exec.ErrNotFound) {
		return listWithoutNft(run)
	}
	listing, err := List(run)
	if err != nil {
		return listing, err
	}
	listing.NftText, err = run("nft", "-a", "list", "ruleset")
	return listing, err
}

func listWithoutNft(run Runner) (Listing, error) {
	tables, err := tablesInKernel()
	if err != nil {
		return Listing{}, fmt.Errorf("ask the kernel for its firewall: %w", err)
	}
	listing := Listing{parsed: &nftRuleset{fromIptables: map[tableName]bool{}}}
	for _, table := range tables {
		isOfIptables := slices.Contains([]string{"filter", "nat", "mangle", "raw", "security"}, table.name) && table.family != ""
		if !isOfIptables {
			return listing, fmt.Errorf("the firewall has a table %q, and nft is not installed to read it", table.name)
		}
		listing.parsed.fromIptables[table] = true
	}
	return listing.withIptables(run)
}

func (l Listing) withIptables(run Runner) (listing Listing, err error) {
	listing = l
	legacy, err := run("sh", "-ec", legacyTablesScript)
	if err != nil {
		return listing, fmt.Errorf("look for legacy iptables: %w", err)
	}
	for _, saved := range []Saved{{}, {IPv6: true}, {Legacy: true}, {IPv6: true, Legacy: true}} {
		if !saved.isInUse(l.parsed, legacy) {
			continue
		}
		saved.Text, err = run(saved.program() + "-save")
		if err != nil {
			return listing, fmt.Errorf("list the rules of %s: %w", saved.program(), err)
		}
		listing.Iptables = append(listing.Iptables, saved)
	}
	if slices.ContainsFunc(listing.Iptables, func(s Saved) bool { return strings.Contains(s.Text, " --match-set ") }) {
		listing.Ipsets, err = run("ipset", "save")
		if err != nil {
			return listing, fmt.Errorf("list the sets that iptables uses: %w", err)
		}
	}
	return listing, nil
}

func (s Saved) isInUse(ruleset *nftRuleset, legacyLists string) bool {
	if s.Legacy {
		return strings.Contains(legacyLists, s.nftFamily()+"_tables_names")
	}
	for table := range ruleset.fromIptables {
		if table.family == s.nftFamily() {
			return true
		}
	}
	return false
}

// wayOut is how a packet passes through the machine.
type wayOut struct {
	uplink      string
	isForwarded bool
	// guestLink is where a forwarded packet came in. It is empty if that is not known.
	guestLink string
}

// hooks names those that the packet passes, as nftables calls them.
func (w wayOut) hooks() []string {
	if w.isForwarded {
		return []string{"prerouting", "forward", "postrouting", "egress"}
	}
	return []string{"output", "postrouting", "egress"}
}

// hookedChains takes each table from one source. Both nft and iptables-nft list the tables of the latter.
func (l Listing) hookedChains(way wayOut) ([]*chain, error) {
	ruleset, err := l.ruleset()
	if err != nil {
		return nil, err
	}
	hooked := ruleset.hookedChains(way)
	unread := maps.Clone(ruleset.fromIptables)
	ipsets := parseIpsets(l.Ipsets)
	for _, saved := range l.Iptables {
		reader := iptablesReader{Saved: saved, way: way, ipsets: ipsets}
		tables, chains, err := reader.hookedChains(way.hooks())
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			name := tableName{saved.nftFamily(), table}
			if saved.Legacy {
				hooked = append(hooked, chains[table]...)
			} else if unread[name] {
				hooked = append(hooked, chains[table]...)
				delete(unread, name)
			}
		}
	}
	for table := range unread {
		return nil, fmt.Errorf("the table %s %s has rules that neither nft nor iptables-save prints in full", table.family, table.name)
	}
	return hooked, nil
}
