package firewall

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// These bound the work that a rule set can cause. One with 5,000 rules stays far below them.
const (
	maxKinds = 50_000      // This limits the kinds of traffic that the rules tell apart.
	maxSteps = 500_000_000 // This limits the comparisons of one kind with another.
	maxDepth = 32          // This limits nested jumps. The kernel allows 16.
)

// ErrTooComplex is a rule set that tells more kinds of traffic apart than can be followed.
var ErrTooComplex = errors.New("the rules are too many or too intricate to follow")

// action is what a rule does to the packets that it matches.
type action int

const (
	accept action = iota
	drop
	jump
	goTo
	leaveChain
	// steer marks or rewrites a packet, so later rules may treat it in ways that its fields do not explain.
	steer
)

// rule is a rule of nftables or of iptables, as it applies on one uplink.
type rule struct {
	name    string
	matches []traffic
	// unknowns names its tests of anything but a packet's fields, such as the user. Each may hold or not.
	unknowns []string
	action   action
	target   *chain // This is where a jump or a goto leads.
}

type chain struct {
	name  string
	rules []rule
	// These two are for a chain that the kernel calls for outgoing packets.
	scope          []traffic
	dropsByDefault bool
}

// opening is traffic that may get out.
type opening struct {
	traffic
	rules    []string // These rules accept it. There are none if only policies do.
	unknowns []string
}

// walker follows every packet through the chains at once.
type walker struct {
	steps    int
	accepted []opening // This is what the chain under way has accepted.
	steered  []opening
	// doubtfulDrops names the unknowns of the rules that drop only some of what they match.
	doubtfulDrops []string
}

// findOpenings returns what the chains may accept, and then what a rule may send another way by marking or rewriting it.
func (w *walker) findOpenings(hooked []*chain, candidates []traffic) ([]opening, error) {
	accepted, err := w.findAccepted(hooked, candidates)
	if err != nil {
		return nil, err
	}
	return append(accepted, w.steered...), nil
}

// findAccepted returns what each of the chains may accept. Where a rule's outcome is unknown, it follows both.
func (w *walker) findAccepted(hooked []*chain, candidates []traffic) ([]opening, error) {
	w.steered = nil
	open := openingsOf(candidates, nil, nil)
	for _, c := range hooked {
		w.accepted = openingsOf(without(candidates, c.scope), nil, nil)
		undecided, err := w.walk(c, both(candidates, c.scope), nil, 0)
		if err != nil {
			return nil, err
		}
		if !c.dropsByDefault {
			w.accepted = append(w.accepted, openingsOf(undecided, nil, nil)...)
		}
		open, err = w.narrow(open)
		if err != nil {
			return nil, err
		}
	}
	return open, nil
}

func openingsOf(kinds []traffic, rules, unknowns []string) (openings []opening) {
	for _, kind := range kinds {
		openings = append(openings, opening{kind, rules, unknowns})
	}
	return openings
}

func (w *walker) spend(steps, kinds int) error {
	w.steps += steps
	if w.steps > maxSteps || kinds > maxKinds {
		return ErrTooComplex
	}
	return nil
}

// narrow keeps the part of the earlier chains' openings that the latest chain accepts too.
func (w *walker) narrow(earlier []opening) (open []opening, err error) {
	seen := map[string]bool{}
	for _, before := range earlier {
		if err := w.spend(len(w.accepted), len(open)); err != nil {
			return nil, err
		}
		for _, now := range w.accepted {
			for _, common := range both([]traffic{before.traffic}, []traffic{now.traffic}) {
				unknowns := slices.Concat(before.unknowns, now.unknowns)
				key := fmt.Sprint(common, unknowns)
				if !seen[key] {
					seen[key] = true
					open = append(open, opening{common, slices.Concat(before.rules, now.rules), unknowns})
				}
			}
		}
	}
	return open, nil
}

// walk returns the traffic that comes back from a chain without a verdict.
func (w *walker) walk(c *chain, pending []traffic, unknowns []string, depth int) (returned []traffic, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("the jumps to %s go round in a circle", c.name)
	}
	pending = slices.Clone(pending)
	for _, r := range c.rules {
		kinds := len(pending) + len(returned) + len(w.accepted) + len(w.steered)
		if err := w.spend(1+len(pending)*len(r.matches), kinds); err != nil {
			return nil, err
		}
		matched := both(pending, r.matches)
		if len(matched) == 0 {
			continue
		}
		conditions := slices.Concat(unknowns, r.unknowns)
		var goesOn []traffic
		switch r.action {
		case accept:
			// It stays pending as well. That adds no opening, and saves cutting the rest into pieces.
			w.accepted = append(w.accepted, openingsOf(matched, []string{r.name}, conditions)...)
			continue
		case steer:
			w.steered = append(w.steered, openingsOf(matched, []string{r.name}, conditions)...)
			continue
		case jump:
			goesOn, err = w.walk(r.target, matched, conditions, depth+1)
		case goTo:
			var back []traffic
			back, err = w.walk(r.target, matched, conditions, depth+1)
			returned = append(returned, back...)
		case leaveChain:
			returned = append(returned, matched...)
		case drop:
			w.doubtfulDrops = append(w.doubtfulDrops, conditions...)
		}
		if err != nil {
			return nil, err
		}
		if r.action == jump && sameTraffic(goesOn, matched) {
			continue // All of it came back.
		}
		// If an unknown test fails, the rule does nothing. What it matches stays apart from the rest, so that both get a probe.
		if len(r.unknowns) > 0 && r.action == jump {
			goesOn = slices.Concat(matched, goesOn)
		} else if len(r.unknowns) > 0 {
			goesOn = matched
		}
		pending = append(cutOut(pending, r.matches), goesOn...)
	}
	return append(returned, pending...), w.spend(0, len(returned)+len(pending))
}

func sameTraffic(a, b []traffic) bool {
	return slices.EqualFunc(a, b, func(x, y traffic) bool { return slices.EqualFunc(x[:], y[:], slices.Equal) })
}

// fitsName compares an interface's name with a pattern, which may end in a wildcard.
func fitsName(name, pattern, wildcard string) bool {
	stem, isPattern := strings.CutSuffix(pattern, wildcard)
	return name == pattern || isPattern && strings.HasPrefix(name, stem)
}
