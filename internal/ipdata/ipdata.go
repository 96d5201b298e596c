// Package ipdata answers where an address is, who runs its network and which lists
// hold it, from the files in one folder. A look-up sends nothing anywhere.
package ipdata

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/ipdata/timezone"
)

// Data is a set of open files. It is safe for concurrent use.
type Data struct {
	dir        string
	classifier ipaddr.Classifier
	sources    []source.Source

	reloading sync.Mutex // lets one Reload or Close run at a time
	// mu guards files. A look-up holds it while it reads, so that no file is unmapped under it.
	mu    sync.RWMutex
	files []*file // the operator's, newest first, and then the downloads
	// neighbours goes with files.
	neighbours func() *neighbours
}

// Open reads the operator's files in dir, which need not exist, and the downloads of
// the given sources, or of all if none is given. A file that cannot be used is named
// in problems, and the others still answer.
func Open(dir string, classifier ipaddr.Classifier, sources ...source.Source) (data *Data, problems []error) {
	if len(sources) == 0 {
		sources = source.Defaults()
	}
	data = &Data{dir: dir, classifier: classifier, sources: sources}
	_, problems = data.Reload()
	return data, problems
}

// Files names the files in use.
func (d *Data) Files() (names []string) {
	for _, status := range d.Status() {
		if status.Usable {
			names = append(names, status.Name)
		}
	}
	return names
}

// KnowsNetworks reports whether some file tells which network an address is in.
func (d *Data) KnowsNetworks() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return networkDatabase(d.files) != nil
}

// UsesDBIP reports whether any file is DB-IP's, whose licence asks for a link. The
// file's name counts too, as repackaged copies have another type.
func (d *Data) UsesDBIP() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.ContainsFunc(d.files, func(f *file) bool {
		return f.db != nil && strings.Contains(strings.ReplaceAll(strings.ToLower(f.name+" "+f.title), "-", ""), "dbip")
	})
}

// Lookup describes an address. The operator's files win over downloads and newer
// ones over older, except that a location with a city beats one without.
func (d *Data) Lookup(addr netip.Addr) evidence.Endpoint {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.lookup(addr)
}

// Intel describes an address, and adds the answer of every list.
func (d *Data) Intel(addr netip.Addr) evidence.Intel {
	d.mu.RLock()
	defer d.mu.RUnlock()
	intel := evidence.Intel{
		Endpoint:   d.lookup(addr),
		Listings:   []evidence.Listing{},
		ReverseDNS: evidence.ReverseDNS{Status: evidence.ReverseNotTried},
	}
	if intel.Scope == ipaddr.Public {
		now := time.Now()
		for _, f := range d.files {
			intel.Listings = append(intel.Listings, f.listings(intel.Endpoint, now)...)
		}
		intel.Listings = append(intel.Listings, builtInListings(intel.Endpoint)...)
		intel.Listings = append(intel.Listings, d.inferred(intel)...)
	}
	return intel
}

func (d *Data) lookup(addr netip.Addr) evidence.Endpoint {
	addr = ipaddr.Normal(addr)
	e := evidence.Endpoint{IP: evidence.IP{Address: addr, Version: ipaddr.Version(addr), Scope: d.classifier.Scope(addr)}}
	if e.Scope != ipaddr.Public {
		e.Location.Availability = unknown(evidence.NotPublic,
			fmt.Sprintf("This is a special-purpose address (%s), which belongs to no place or operator.", e.Scope))
		e.Network.Availability = e.Location.Availability
		return e
	}

	var hasLocations, hasNetworks, unreadable bool
	for _, f := range d.files {
		if f.db == nil {
			unreadable = unreadable || f.format.IsMMDB()
			continue
		}
		hasLocations, hasNetworks = hasLocations || f.db.hasLocations, hasNetworks || f.db.hasNetworks
		record, err := f.db.lookup(addr)
		unreadable = unreadable || err != nil
		if location, best := record.location(), e.Location.Location; location != nil && (best == nil || best.City == "" && location.City != "") {
			location.Source, e.Location.Location = f.source(), location
		}
		if network := record.network(); network != nil && e.Network.Network == nil {
			network.Source, e.Network.Network = f.source(), network
		}
	}
	if l := e.Location.Location; l != nil {
		l.CountryTimeZones = timezone.OfCountry(l.CountryCode)
		if l.TimeZone == "" {
			l.TimeZone = timezone.Estimate(l.CountryCode, l.Subdivision, l.Latitude, l.Longitude)
			l.TimeZoneEstimated = l.TimeZone != ""
		}
	}
	e.Location.Availability = availability("location", e.Location.Location != nil, hasLocations, unreadable)
	e.Network.Availability = availability("network", e.Network.Network != nil, hasNetworks, unreadable)
	return e
}

func availability(kind string, found, hasData, unreadable bool) evidence.Availability {
	switch {
	case found:
		return evidence.Availability{Status: evidence.Known}
	case unreadable:
		return unknown(evidence.Malformed, "No "+kind+" was found, and one of the server's data files cannot be read.")
	case hasData:
		return unknown(evidence.NotListed, "The server's "+kind+" data has no entry for this address.")
	}
	return unknown(evidence.NoDatabase, "The server has no "+kind+" data.")
}

func unknown(code evidence.Code, reason string) evidence.Availability {
	return evidence.Availability{Status: evidence.Unknown, Code: code, Reason: reason}
}
