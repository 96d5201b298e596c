// Package source names the data sets that can be downloaded, and the files in
// which they are kept.
package source

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/evidence"
)

// Format is what a source publishes.
type Format int

// The formats.
const (
	Locations  Format = iota // an mmdb file
	Networks                 // an mmdb file
	List                     // see addrlist
	Categories               // ipverse's as.json, kept as lines of "NUMBER KIND"
	TorRelays                // an Onionoo document, kept as a List
)

// IsMMDB reports whether files of the format are databases.
func (f Format) IsMMDB() bool { return f == Locations || f == Networks }

// IsList reports whether files of the format are kept as lists of addresses.
func (f Format) IsList() bool { return f == List || f == TorRelays }

// Month stands for YYYY-MM in the URL of a source that has an edition each month.
const Month = "{month}"

// Source is one file on the internet.
type Source struct {
	Name   string // in settings and file names
	Title  string // in results
	URL    string // empty if the source is off
	Format Format
	Kind   evidence.Kind // what a List lists
	// Operator runs every address on the list. The list then says nothing of any other address.
	Operator string
	// IsSmall is set for the few megabytes that a first verdict needs.
	IsSmall bool
	// WholeNetworks means that the list's prefixes were chosen by their AS number.
	WholeNetworks bool
	Every         time.Duration // how often to look for a new edition
	Version       int           // of IP, where a list must hold addresses of that one
	MaxBytes      int64         // after unpacking; several times the usual size
}

// Names returns the name of every source.
func Names() (names []string) {
	for _, s := range Defaults() {
		names = append(names, s.Name)
	}
	return names
}

// Configure applies settings of the form NAME=URL or NAME=off to the defaults, in
// order. "all=off" turns every source off. No error repeats a URL, which may hold a key.
func Configure(settings []string) ([]Source, error) {
	sources := Defaults()
	for _, setting := range settings {
		name, value, found := strings.Cut(setting, "=")
		name, value = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-"), strings.TrimSpace(value)
		if !found || strings.Contains(name, "/") {
			return nil, errors.New("a source is written NAME=URL or NAME=off")
		}
		off := strings.EqualFold(value, "off")
		parsed, err := url.Parse(value)
		i := slices.Index(Names(), name)
		switch {
		case name == "all" && off:
			for i := range sources {
				sources[i].URL = ""
			}
		case i < 0:
			return nil, fmt.Errorf("there is no source named %q", name)
		case off:
			sources[i].URL = ""
		case err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http":
			return nil, fmt.Errorf("the value for %s is not off, or an http or https URL", name)
		default:
			sources[i].URL = value
		}
	}
	return sources, nil
}

// Off reports whether the source is neither fetched nor used.
func (s Source) Off() bool { return s.URL == "" }

// Host is the one that the source is fetched from, with its port if it names one.
func (s Source) Host() string {
	parsed, err := url.Parse(s.URL)
	if err != nil {
		return ""
	}
	return parsed.Host
}

// IsMMDB reports whether the source is an mmdb file.
func (s Source) IsMMDB() bool { return s.Format.IsMMDB() }

// Redact returns a URL without the parts that may hold a password or a licence key.
func Redact(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || address == "" {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host + parsed.Path
}
