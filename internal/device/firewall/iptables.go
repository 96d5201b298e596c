package firewall

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads what iptables-save and ip6tables-save print. See iptables-extensions(8).

// savedWord is a quoted text, such as a comment, or anything up to a space.
var savedWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)

// iptablesReader reads one program's listing.
type iptablesReader struct {
	Saved
	way    wayOut
	ipsets map[string]ipset

	table  string
	chains map[string]*chain // These are the chains of that table.
}

// hookedChains returns, for each table, the chains that a packet passes on its way out.
func (r *iptablesReader) hookedChains(hooks []string) (tables []string, hooked map[string][]*chain, err error) {
	hooked = map[string][]*chain{}
	for line := range strings.Lines(r.Text) {
		words := savedWord.FindAllString(line, -1)
		switch {
		case len(words) == 0 || words[0] == "COMMIT" || line[0] == '#':
		case line[0] == '*':
			r.table = words[0][1:]
			r.chains = map[string]*chain{}
			tables = append(tables, r.table)
		case line[0] == ':' && len(words) >= 2 && r.chains != nil:
			name := words[0][1:]
			c := &chain{name: fmt.Sprintf("%s, table %s, chain %s", r.program(), r.table, name), scope: nftScope(r.nftFamily())}
			c.dropsByDefault = words[1] == "DROP"
			r.chains[name] = c
			isBuiltIn := words[1] != "-"
			if isBuiltIn && slices.Contains(hooks, strings.ToLower(name)) {
				hooked[r.table] = append(hooked[r.table], c)
			}
		case words[0] == "-A" && len(words) >= 2 && r.chains[words[1]] != nil:
			r.appendRule(r.chains[words[1]], words[2:], strings.TrimSpace(line))
		default:
			return nil, nil, fmt.Errorf("%s printed a line that is no table, chain or rule: %q", r.program(), strings.TrimSpace(line))
		}
	}
	return tables, hooked, nil
}

func (r *iptablesReader) appendRule(c *chain, words []string, line string) {
	current := rule{name: fmt.Sprintf("%s, table %s: %s", r.program(), r.table, line), matches: everything()}
	for len(words) > 0 {
		isNegated := words[0] == "!" && len(words) > 1
		if isNegated {
			words = words[1:]
		}
		end := 1
		for end < len(words) && words[end] != "!" && !strings.HasPrefix(words[end], "-") {
			end++
		}
		option := words[0]
		arguments := words[1:end]
		words = words[end:]
		if (option == "-j" || option == "-g") && len(arguments) > 0 {
			c.rules = append(c.rules, r.withTarget(current, option, arguments[0])...)
			return // What follows belongs to the target.
		}
		t := r.match(option, arguments)
		if isNegated {
			t = t.negated()
		}
		current = current.narrowed(t)
	}
}

func (r *iptablesReader) withTarget(current rule, option, target string) []rule {
	current.target = r.chains[target]
	switch {
	case current.target != nil && option == "-g":
		current.action = goTo
	case current.target != nil:
		current.action = jump
	case target == "ACCEPT":
		current.action = accept
	case target == "DROP" || target == "REJECT":
		current.action = drop
	case target == "RETURN":
		current.action = leaveChain
	case slices.Contains([]string{"LOG", "NFLOG", "TRACE", "TCPMSS", "CHECKSUM"}, target): // These have no say in where a packet goes.
		return nil
	default:
		current.action = steer
	}
	return []rule{current}
}

func (r *iptablesReader) match(option string, arguments []string) condition {
	if option == "-m" || option == "--comment" {
		return always(true)
	}
	if len(arguments) == 0 {
		return unknown(option)
	}
	argument := arguments[0]
	if option == "-i" && r.way.guestLink != "" {
		return always(fitsName(r.way.guestLink, argument, "+"))
	}
	switch option {
	case "-o":
		return always(fitsName(r.way.uplink, argument, "+"))
	case "-p", "--ctproto":
		return savedProtocol(argument)
	case "-d", "--dst-range", "--ctorigdst":
		return savedAddresses(argument)
	case "--dport", "--dports", "--ctorigdstport":
		return savedNumbers(destinationPort, argument)
	case "--sport", "--sports", "--ctorigsrcport":
		return savedNumbers(sourcePort, argument)
	case "--port", "--ports":
		return anyOf([]condition{savedNumbers(destinationPort, argument), savedNumbers(sourcePort, argument)})
	case "--icmp-type", "--icmpv6-type":
		return savedICMP(argument)
	case "--dscp":
		return savedNumbers(dscp, argument)
	case "--ttl-eq", "--hl-eq":
		return savedNumbers(hopLimit, argument)
	case "--ttl-gt", "--hl-gt":
		return savedNumbers(hopLimit, "0:"+argument).negated()
	case "--ttl-lt", "--hl-lt":
		return savedNumbers(hopLimit, argument+":255").negated()
	case "--uid-owner":
		return savedNumbers(user, strings.ReplaceAll(argument, "-", ":")).and(unknown(option))
	case "--u32", "--bytecode", "--object-pinned":
		return unknown(rawBytes)
	case "--match-set":
		return r.ipsets[argument].match(strings.Split(arguments[len(arguments)-1], ","))
	}
	return unknown(option)
}

func savedProtocol(text string) condition {
	if text == "all" || text == "0" {
		return always(true)
	}
	if number, isNamed := protocolNumbers[text]; isNamed {
		return known(where(protocol, oneOf(number)))
	}
	return savedNumbers(protocol, text)
}

// savedNumbers reads a list such as 22,8000:8080.
func savedNumbers(f field, text string) condition {
	var spans []span
	for item := range strings.SplitSeq(text, ",") {
		ends := strings.Split(item, ":")
		first, firstErr := strconv.ParseUint(ends[0], 0, 32)
		last, lastErr := strconv.ParseUint(ends[len(ends)-1], 0, 32)
		if firstErr != nil || lastErr != nil {
			return unknown(text)
		}
		spans = append(spans, between(first, last)...)
	}
	return known(where(f, union(spans)))
}

func savedICMP(text string) condition {
	if text == "any" {
		return always(true)
	}
	kind, code, hasCode := strings.Cut(text, "/")
	if hasCode {
		return savedNumbers(icmpType, kind).and(savedNumbers(icmpCode, code))
	}
	return savedNumbers(icmpType, kind)
}

// savedAddresses reads an address, a prefix, an address with a mask, or a range.
func savedAddresses(text string) condition {
	prefix, err := netip.ParsePrefix(text)
	if err == nil {
		return known(towards(prefix))
	}
	parts := strings.Split(strings.ReplaceAll(text, "/", "-"), "-")
	first, firstErr := netip.ParseAddr(parts[0])
	second, secondErr := netip.ParseAddr(parts[len(parts)-1])
	switch {
	case firstErr != nil || secondErr != nil:
		return unknown(text)
	case strings.Contains(text, "/"):
		return underMask(addressNumber(first), addressNumber(second))
	}
	return known(where(destination, union([]span{{addressNumber(first), addressNumber(second)}})))
}

// ipset is one of the sets that `ipset save` prints.
type ipset struct {
	parts   []string // These are the parts of each member, such as "net" and "port".
	members []string
	// hasExceptions is set if some member is marked nomatch.
	hasExceptions bool
}

func parseIpsets(listing string) map[string]ipset {
	sets := map[string]ipset{}
	for line := range strings.Lines(listing) {
		words := savedWord.FindAllString(line, -1)
		if len(words) < 3 {
			continue
		}
		set := sets[words[1]]
		switch {
		case words[0] == "create":
			_, parts, _ := strings.Cut(words[2], ":")
			set.parts = strings.Split(parts, ",")
		case slices.Contains(words[3:], "nomatch"):
			set.hasExceptions = true
			set.members = append(set.members, words[2])
		default:
			set.members = append(set.members, words[2])
		}
		sets[words[1]] = set
	}
	return sets
}

// match takes "src" or "dst" for each part of a member.
func (s ipset) match(directions []string) condition {
	if len(s.parts) == 0 || len(directions) < len(s.parts) {
		return unknown("an ipset")
	}
	var members []condition
	for _, text := range s.members {
		whole := always(true)
		for i, value := range strings.SplitN(text, ",", len(s.parts)) {
			whole = whole.and(ipsetPart(s.parts[i], directions[i], value))
		}
		members = append(members, whole)
	}
	if s.hasExceptions {
		return anyOf(members).and(unknown("an ipset's exceptions"))
	}
	return anyOf(members)
}

func ipsetPart(part, direction, value string) condition {
	switch {
	case (part == "ip" || part == "net") && direction == "dst":
		return savedAddresses(value)
	case part != "port":
		return unknown("an ipset of " + part)
	}
	port := destinationPort
	if direction == "src" {
		port = sourcePort
	}
	name, number, hasProtocol := strings.Cut(value, ":")
	if hasProtocol {
		return savedProtocol(name).and(savedNumbers(port, number))
	}
	return known(where(protocol, oneOf(TCP, UDP))).and(savedNumbers(port, value))
}
