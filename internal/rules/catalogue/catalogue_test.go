package catalogue

import (
	"slices"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

func connectionOf(p Profile) evidence.Connection {
	c := p.Connection()
	if p.TLS.OverQUIC {
		c.TLS.JA4 = "q" + p.ID
	}
	return c
}

func namesOf(matches []Match) (names []string) {
	for _, match := range matches {
		names = append(names, match.Name)
	}
	return names
}

func TestEachProfileIsDatedAndNamedRight(t *testing.T) {
	for _, p := range All() {
		found, _ := Find(p.ID)
		expect.Equal(t, "the first profile called "+p.ID, found, p)
		_, err := time.Parse(time.DateOnly, p.Date)
		expect.NoError(t, err)
		expect.Equal(t, p.ID+" has a source", p.Source != "", true)
		expect.Equal(t, p.ID, namesOf(Shipped().Matches(connectionOf(p))), []string{p.Name})
	}
}

// A release is left out together with every profile that has the same hello, since those would make it too easy.
func TestAReleaseThatIsLeftOutStaysInItsFamily(t *testing.T) {
	for _, p := range All() {
		own := featuresOf(p.TLS)
		others := slices.DeleteFunc(slices.Clone(All()), func(other Profile) bool { return featuresOf(other.TLS).likeness(own) == 1 })
		hasRelative := slices.ContainsFunc(others, func(other Profile) bool {
			return other.Name == p.Name && other.Library == p.Library && other.TLS.OverQUIC == p.TLS.OverQUIC
		})
		matches := NewMatcher(others).Matches(connectionOf(p))
		if len(matches) == 0 {
			t.Log(p.ID, "is unknown")
			expect.Equal(t, p.ID+" is unknown, and has another release", hasRelative, false)
			continue
		}
		t.Logf("%s is like %v, by %.2f", p.ID, namesOf(matches), matches[0].likeness)
		expect.Equal(t, p.ID+"'s library", matches[0].Library, p.Library)
		if hasRelative {
			expect.Equal(t, p.ID+" is among its matches", slices.Contains(namesOf(matches), p.Name), true)
		}
	}
}

func TestALibraryThatIsLeftOutIsUnknown(t *testing.T) {
	for _, p := range All() {
		others := slices.DeleteFunc(slices.Clone(All()), func(other Profile) bool { return other.Library == p.Library })
		expect.Equal(t, p.ID, namesOf(NewMatcher(others).Matches(connectionOf(p))), nil)
	}
}

func TestLikeness(t *testing.T) {
	expect.Equal(t, "the same", likeness([]int{1, 2}, []int{1, 2}), 1)
	expect.Equal(t, "nothing shared", likeness([]int{1, 2}, nil), 0)
	expect.Equal(t, "one is moved", likeness([]int{1, 2, 3, 4}, []int{4, 1, 2, 3}), 0.75)
}
