package rules

import (
	_ "embed" // for the table of headlines
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

//go:embed headlines.toml
var headlinesFile []byte

// Headline is a row of headlines.toml, which explains the fields. The page gets a generated copy of the table.
type Headline struct {
	When     []string `json:"when"`
	Tone     Status   `json:"tone"`
	Verdict  string   `json:"verdict"`
	Headline string   `json:"headline"`
	Detail   string   `json:"detail"`
	Terminal string   `json:"-"`
}

// Headlines returns the table, gravest first. Its last row always fits.
var Headlines = sync.OnceValue(func() []Headline {
	var table struct{ Row []Headline }
	if err := toml.Unmarshal(headlinesFile, &table); err != nil {
		panic(err)
	}
	return table.Row
})

// Situation is all that a headline depends on. The page works out the same facts from its own results, and both
// are tested on testdata/headlines.json.
type Situation struct {
	// Findings are those about where traffic comes out.
	Findings []Finding
	// Standing is empty without a baseline.
	Standing Standing
	// Exits has the role of each public web address.
	Exits []Role
	// UDPOnly is set if public STUN servers were asked in place of a dyetrace server.
	UDPOnly bool `json:"udp_only"`
}

// Headline returns the first row whose facts all hold.
func (s Situation) Headline() Headline {
	facts := s.facts()
	fits := func(row Headline) bool {
		return !slices.ContainsFunc(row.When, func(fact string) bool { return !facts[fact] })
	}
	return Headlines()[slices.IndexFunc(Headlines(), fits)]
}

func (s Situation) facts() map[string]bool {
	has := func(status Status, fits func(rule string) bool) bool {
		return slices.ContainsFunc(s.Findings, func(f Finding) bool { return f.Status == status && fits(f.Rule) })
	}
	isDNS := func(rule string) bool { return strings.HasPrefix(rule, "dns.") }
	everyExitIs := func(role Role) bool {
		return len(s.Exits) > 0 && !slices.ContainsFunc(s.Exits, func(other Role) bool { return other != role })
	}
	exitIsDeclared := has(Consistent, func(rule string) bool { return rule == "expect.asn" })
	return map[string]bool{
		"own":                s.Standing == Own,
		"hidden":             s.Standing == Hidden,
		"leak":               has(Leak, func(rule string) bool { return !strings.HasPrefix(rule, MachineArea+".") }),
		"machine_leak":       has(Leak, func(rule string) bool { return strings.HasPrefix(rule, MachineArea+".") }),
		"unmet_expectation":  has(Mismatch, func(rule string) bool { return strings.HasPrefix(rule, "expect.") }),
		"warning_beyond_dns": has(Warning, func(rule string) bool { return !isDNS(rule) }),
		"dns_warning":        has(Warning, isDNS),
		"unknown":            has(Unknown, func(rule string) bool { return rule != untestedDNSRule }),
		"dns_untested":       has(Unknown, func(rule string) bool { return rule == untestedDNSRule }),
		"dns_note":           has(Informational, isDNS),
		// A note that an IP version is blocked does not count, since it needs no attention.
		"note":            has(Informational, func(rule string) bool { return rule != "http.reach" }),
		"looks_like_home": everyExitIs(RoleProvider),
		"looks_disguised": everyExitIs(RoleDisguise),
		// A user with a baseline wants to be hidden. One who declared this exit already has the VPN that they want.
		"wants_a_vpn": s.Standing != "" && !exitIsDeclared,
		"udp_only":    s.UDPOnly,
	}
}
