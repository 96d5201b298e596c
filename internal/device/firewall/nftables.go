package firewall

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// This file reads the tables, chains and statements of `nft -j -n list ruleset`. See libnftables-json(5).

type nftObject struct {
	Family, Table, Name, Chain string
	Handle                     int
	Hook, Policy               string
	Dev, Flags                 any
	Elem                       []any
	// Expr stays undecoded until it is needed, since thousands of decoded rules would take tens of megabytes.
	Expr json.RawMessage
}

func (o nftObject) statements() (statements []any) {
	_ = json.Unmarshal(o.Expr, &statements) // It has been read as JSON before, and a rule without a list does nothing.
	return statements
}

// tableName is how nftables knows a table: "ip" and "filter", say.
type tableName struct{ family, name string }

type nftName struct {
	tableName
	name string
}

func (o nftObject) table() tableName { return tableName{o.Family, o.Table} }

// nftRuleset is a listing, sorted by the kind of object.
type nftRuleset struct {
	chains, rules []nftObject
	sets          map[nftName][]any
	// flagged tables may be dormant. Some versions of nft garble the flag's name.
	flagged map[tableName]bool
	// fromIptables are the tables with parts that only iptables can print.
	fromIptables map[tableName]bool
}

func parseNftables(listing string) (*nftRuleset, error) {
	var document struct{ Nftables []map[string]json.RawMessage }
	if err := json.Unmarshal([]byte(listing), &document); err != nil {
		return nil, fmt.Errorf("read what nft listed: %w", err)
	}
	set := &nftRuleset{sets: map[nftName][]any{}, flagged: map[tableName]bool{}, fromIptables: map[tableName]bool{}}
	for _, entry := range document.Nftables {
		for kind, content := range entry {
			if err := set.add(kind, content); err != nil {
				return nil, fmt.Errorf("read a %s that nft listed: %w", kind, err)
			}
		}
	}
	return set, nil
}

func (s *nftRuleset) add(kind string, content []byte) error {
	if !slices.Contains([]string{"table", "chain", "rule", "set", "map"}, kind) {
		return nil
	}
	var object nftObject
	if err := json.Unmarshal(content, &object); err != nil {
		return err
	}
	switch kind {
	case "table":
		s.flagged[tableName{object.Family, object.Name}] = object.Flags != nil
	case "chain":
		s.chains = append(s.chains, object)
	case "rule":
		s.rules = append(s.rules, object)
		for _, statement := range object.statements() {
			kind, _ := onlyEntry(statement)
			if kind == "xt" {
				s.fromIptables[object.table()] = true
			}
		}
	default:
		s.sets[nftName{object.table(), object.Name}] = object.Elem
	}
	return nil
}

// hookedChains returns those that a packet passes on its way out by an uplink.
func (s *nftRuleset) hookedChains(way wayOut) (hooked []*chain) {
	hooks := way.hooks()
	chains := map[nftName]*chain{}
	for _, listed := range s.chains {
		c := &chain{name: nftChainName(listed.table(), listed.Name), scope: nftScope(listed.Family)}
		chains[nftName{listed.table(), listed.Name}] = c
		isOutgoing := slices.Contains(hooks, listed.Hook)
		onUplink := listed.Dev == nil || slices.Contains(asList(listed.Dev), any(way.uplink))
		if !isOutgoing || !onUplink || s.fromIptables[listed.table()] {
			continue
		}
		c.dropsByDefault = listed.Policy == "drop"
		if s.flagged[listed.table()] || listed.Hook == "egress" && listed.Dev == nil {
			c.rules = []rule{{name: c.name, matches: everything(), action: accept}} // A dormant table may not be in force.
		}
		hooked = append(hooked, c)
	}
	for _, listed := range s.rules {
		c := chains[nftName{listed.table(), listed.Chain}]
		if c == nil {
			continue
		}
		reader := nftReader{ruleset: s, table: listed.table(), way: way, chains: chains}
		c.rules = append(c.rules, reader.rules(nftRuleName(c.name, listed.Handle), listed.statements())...)
	}
	return hooked
}

func nftChainName(table tableName, chain string) string {
	return fmt.Sprintf("nftables %s %s, chain %s", table.family, table.name, chain)
}

func nftRuleName(chainName string, handle int) string {
	return fmt.Sprintf("%s, handle %d", chainName, handle)
}

func nftScope(tableFamily string) []traffic {
	switch tableFamily {
	case "ip":
		return where(family, oneOf(4))
	case "ip6":
		return where(family, oneOf(6))
	case "inet", "netdev":
		return everything()
	}
	return nil // The arp and bridge families see no outgoing IP packets.
}

// nftReader reads the rules of one table.
type nftReader struct {
	ruleset *nftRuleset
	table   tableName
	way     wayOut
	chains  map[nftName]*chain
}

// rules returns one for each statement that acts, under the tests that come before it.
func (n nftReader) rules(name string, statements []any) (rules []rule) {
	current := rule{name: name, matches: everything()}
	for _, statement := range statements {
		kind, body := onlyEntry(statement)
		if member(member(body, "key"), "tcp option") != nil {
			continue // It sets the segment size, which has no say in where a packet goes.
		}
		switch kind {
		case "match":
			current = current.narrowed(n.match(body))
		case "counter", "log", "comment", "continue":
		case "limit", "quota", "ct count", "meter":
			current = current.narrowed(unknown(kind))
		case "vmap":
			rules = append(rules, n.verdictMap(current, body)...)
		case "accept", "drop", "reject", "return", "jump", "goto":
			rules = append(rules, n.withVerdict(current, statement)...)
		default:
			// Where nft has no JSON for a statement, it gives its text.
			text, _ := statement.(string)
			if strings.HasPrefix(text, "jump") || strings.HasPrefix(text, "goto") {
				current = current.narrowed(unknown(unnamedChain))
			}
			current.action = steer
			rules = append(rules, current)
			for _, key := range n.mapKeys(body) {
				rules = append(rules, current.narrowed(key))
			}
		}
	}
	return rules
}

func (n nftReader) withVerdict(r rule, verdict any) []rule {
	kind, body := onlyEntry(verdict)
	switch kind {
	case "accept":
		r.action = accept
	case "drop", "reject":
		r.action = drop
	case "return":
		r.action = leaveChain
	case "jump":
		r.action = jump
	case "goto":
		r.action = goTo
	default:
		return nil
	}
	if r.action == jump || r.action == goTo {
		target, _ := member(body, "target").(string)
		r.target = n.chains[nftName{n.table, target}]
		if r.target == nil { // The target is a chain without a name, which nft does not list.
			r = r.narrowed(unknown(unnamedChain))
			r.action = steer
		}
	}
	return []rule{r}
}

func (n nftReader) verdictMap(r rule, body any) (rules []rule) {
	for _, element := range n.elements(member(body, "data")) {
		pair := asList(element)
		if len(pair) == 2 {
			rules = append(rules, n.withVerdict(r.narrowed(n.equals(member(body, "key"), pair[0])), pair[1])...)
		}
	}
	return rules
}

// mapKeys returns a test for each entry of the maps that a statement takes a mark or an address from.
func (n nftReader) mapKeys(body any) (keys []condition) {
	for _, argument := range []string{"value", "addr", "port"} {
		lookup := member(member(body, argument), "map")
		if lookup == nil {
			continue
		}
		for _, element := range n.elements(member(lookup, "data")) {
			pair := asList(element)
			if len(pair) == 2 {
				keys = append(keys, n.equals(member(lookup, "key"), pair[0]))
			}
		}
	}
	return keys
}

// onlyEntry takes apart an object such as {"accept": null}, whose one key says what it is.
func onlyEntry(value any) (kind string, body any) {
	object, _ := value.(map[string]any)
	for kind, body := range object {
		return kind, body
	}
	return "", nil
}

func member(value any, name string) any {
	object, _ := value.(map[string]any)
	return object[name]
}

// asList allows for nft's habit of writing a list of one without its brackets.
func asList(value any) []any {
	if list, isList := value.([]any); isList {
		return list
	}
	return []any{value}
}
