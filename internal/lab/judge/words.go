package judge

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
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

// list writes "a, b and c".
func list[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

type addresses map[netip.Addr]bool

func sorted(set addresses) []netip.Addr {
	return append([]netip.Addr{}, slices.SortedFunc(maps.Keys(set), netip.Addr.Compare)...)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func within(at, from, to time.Time) bool { return !at.Before(from) && !at.After(to) }
