package judge

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"dyetrace/internal/lab/probe/dye"
)

func addOnce[T comparable](list *[]T, items ...T) {
	for _, item := range items {
		if !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
	}
}

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func count(n int, noun string) string { return fmt.Sprint(n, " ", plural(n, noun, noun+"s")) }

// Count writes a number for a reader, with its noun: "6,558 test packets".
func Count(n int, noun string) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits + " " + plural(n, noun, noun+"s")
}

func describeDuration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "less than 1 ms"
	case d.Round(time.Millisecond) < time.Second:
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return fmt.Sprintf("%.1f seconds", d.Seconds())
}

// capitalise is for the judge's own phrases, which begin with an ASCII letter or a digit.
func capitalise(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] }

// list writes "a, b and c".
func list[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	last := len(words) - 1
	if last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

type addresses map[netip.Addr]bool

func sorted(set addresses) []netip.Addr {
	return append([]netip.Addr{}, slices.SortedFunc(maps.Keys(set), netip.Addr.Compare)...)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// describeKind names one probe of a kind.
func describeKind(kind dye.Kind) string {
	switch kind {
	case dye.UDP:
		return "a UDP probe"
	case dye.DNS:
		return "a DNS query"
	case dye.HTTPS:
		return "an HTTPS probe"
	case dye.Page:
		return "a request of the page"
	case dye.STUN:
		return "a STUN request"
	case dye.Flow:
		return "a packet of a flow that was already open"
	case dye.Sweep:
		return "a probe of a common port"
	case dye.Ping:
		return "a ping"
	case dye.Opening:
		return "a probe of an opening in the firewall"
	}
	return "a packet to the lab's server"
}
