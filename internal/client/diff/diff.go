// Package diff names what differs between two clients' fingerprints. Unless it is strict, what one client
// varies from connection to connection, by GREASE and by shuffling, is no difference.
package diff

import (
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
)

// Difference is one field, with a value from each side.
type Difference struct {
	Field string `json:"field"`
	A     string `json:"a"`
	B     string `json:"b"`
	// Removed holds the items of a list that only A has, and Added those that only B has.
	Removed []string `json:"removed,omitempty"`
	Added   []string `json:"added,omitempty"`
}

// Result names the sections that were compared, and the sections and fields that are not on record for one side.
type Result struct {
	Differences []Difference `json:"differences"`
	Compared    []string     `json:"compared"`
	NotCompared []string     `json:"not_compared"`
}

// Options say what counts as a difference.
type Options struct {
	// Ignore names sections and fields to leave out.
	Ignore []string
	// Strict also compares where GREASE stands, and the order of TLS extensions and QUIC parameters.
	Strict bool
}

// Names returns those of every section and field.
func Names() (all []string) {
	var c evidence.Connection
	c.TLS.TLS = &evidence.TLS{}
	c.HTTP2.HTTP2 = &evidence.HTTP2{}
	c.QUIC.QUIC = &evidence.QUIC{}
	c.HTTP3.HTTP3 = &evidence.HTTP3{}
	c.TCP.TCP = &evidence.TCP{}
	c.HTTP.Version = "HTTP/1.1"
	for _, s := range sections(c, true) {
		all = append(all, s.name)
		for _, f := range s.fields {
			all = append(all, s.name+"."+f.name)
		}
	}
	return all
}

// Fingerprints compares two connections.
func Fingerprints(a, b evidence.Connection, options Options) Result {
	result := Result{Differences: []Difference{}, Compared: []string{}, NotCompared: []string{}}
	others := sections(b, options.Strict)
	for i, x := range sections(a, options.Strict) {
		y := others[i]
		switch {
		case slices.Contains(options.Ignore, x.name) || x.fields == nil && y.fields == nil:
		case x.fields != nil && y.fields != nil:
			result.Compared = append(result.Compared, x.name)
			result.compareFields(x, y, options.Ignore)
		case x.Code == evidence.NotUsed || y.Code == evidence.NotUsed:
			result.Compared = append(result.Compared, x.name)
			result.Differences = append(result.Differences, Difference{Field: x.name, A: x.use(), B: y.use()})
		default:
			result.NotCompared = append(result.NotCompared, x.name)
		}
	}
	return result
}

func (s section) use() string {
	if s.fields == nil {
		return "not used"
	}
	return "used"
}

func (r *Result) compareFields(a, b section, ignore []string) {
	for i, x := range a.fields {
		y := b.fields[i]
		name := a.name + "." + x.name
		switch {
		case slices.Contains(ignore, name) || x.isAbsent || y.isAbsent:
		case x.isUnknown || y.isUnknown:
			r.NotCompared = append(r.NotCompared, name)
		case !slices.Equal(x.items, y.items):
			r.Differences = append(r.Differences, difference(name, x.items, y.items))
		}
	}
}

func difference(name string, a, b []string) Difference {
	d := Difference{Field: name, A: strings.Join(a, ", "), B: strings.Join(b, ", ")}
	if len(a) > 1 || len(b) > 1 {
		d.Removed, d.Added = without(a, b), without(b, a)
	}
	return d
}

func without(items, others []string) []string {
	isOther := map[string]bool{}
	for _, other := range others {
		isOther[other] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return isOther[item] })
}
