// Package ipdata answers where an address is and who runs its network, from the
// mmdb files in one folder. No address is ever sent anywhere to be looked up.
package ipdata

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/oschwald/maxminddb-golang/v2"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
)

// Data is a set of open files. It is safe for concurrent use until Close.
type Data struct {
	classifier ipaddr.Classifier
	files      []*file // newest first
	unreadable bool    // a file was left out
}

type file struct {
	name   string
	reader *maxminddb.Reader
	source evidence.Source

	hasLocations, hasNetworks bool
}

// Open reads every .mmdb file in dir, which need not exist. A file that cannot be
// used is named in problems, and the others still answer.
func Open(dir string, classifier ipaddr.Classifier) (data *Data, problems []error) {
	data = &Data{classifier: classifier}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		problems = append(problems, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch name := strings.ToLower(entry.Name()); {
		case strings.HasPrefix(name, "."):
		case strings.HasSuffix(name, ".mmdb.gz"):
			if _, err := os.Stat(path[:len(path)-len(".gz")]); err != nil {
				problems = append(problems, fmt.Errorf("%s is compressed: unpack it with gunzip", path))
			}
		case strings.HasSuffix(name, ".mmdb"):
			if f, err := openFile(path); err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", path, err))
			} else {
				data.files = append(data.files, f)
			}
		}
	}
	data.unreadable = len(problems) > 0
	slices.SortStableFunc(data.files, func(a, b *file) int {
		return cmp.Compare(b.reader.Metadata.BuildEpoch, a.reader.Metadata.BuildEpoch)
	})
	return data, problems
}

func openFile(path string) (*file, error) {
	reader, err := maxminddb.Open(path)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	f := &file{name: name, reader: reader, source: evidence.Source{
		Name: cmp.Or(reader.Metadata.DatabaseType, name),
		Date: reader.Metadata.BuildTime().UTC().Format(time.DateOnly),
	}}

	// Type names are free text, so the first records tell what a file holds.
	const sample = 256
	seen := 0
	for result := range reader.Networks() {
		record, err := decode(result)
		if err != nil {
			return nil, errors.Join(err, reader.Close())
		}
		f.hasLocations = f.hasLocations || record.location() != nil
		f.hasNetworks = f.hasNetworks || record.network() != nil
		if seen++; seen == sample {
			break
		}
	}
	if !f.hasLocations && !f.hasNetworks {
		return nil, errors.Join(errors.New("holds neither locations nor ASNs in a known layout"), reader.Close())
	}
	return f, nil
}

// Files names the files in use, newest first.
func (d *Data) Files() (names []string) {
	for _, f := range d.files {
		names = append(names, f.name)
	}
	return names
}

// UsesDBIP reports whether any file is DB-IP's, whose licence asks for a link. The
// file's name counts too, as repackaged copies have another type.
func (d *Data) UsesDBIP() bool {
	return slices.ContainsFunc(d.files, func(f *file) bool {
		return strings.Contains(strings.ReplaceAll(strings.ToLower(f.name+" "+f.source.Name), "-", ""), "dbip")
	})
}

// Close releases the files.
func (d *Data) Close() (err error) {
	for _, f := range d.files {
		err = errors.Join(err, f.reader.Close())
	}
	return err
}

// Lookup describes an address. The newest file that knows it wins, except that a
// location with a city beats one without.
func (d *Data) Lookup(addr netip.Addr) evidence.Endpoint {
	addr = ipaddr.Normal(addr)
	e := evidence.Endpoint{IP: evidence.IP{Address: addr, Version: ipaddr.Version(addr), Scope: d.classifier.Scope(addr)}}
	if e.Scope != ipaddr.Public {
		e.Location.Availability = unknown(evidence.NotPublic, fmt.Sprintf("This is a special-purpose address (%s), which belongs to no place or operator.", e.Scope))
		e.Network.Availability = e.Location.Availability
		return e
	}

	var hasLocations, hasNetworks bool
	unreadable := d.unreadable
	for _, f := range d.files {
		hasLocations, hasNetworks = hasLocations || f.hasLocations, hasNetworks || f.hasNetworks
		record, err := f.lookup(addr)
		unreadable = unreadable || err != nil
		if location, best := record.location(), e.Location.Location; location != nil && (best == nil || best.City == "" && location.City != "") {
			location.Source, e.Location.Location = f.source, location
		}
		if network := record.network(); network != nil && e.Network.Network == nil {
			network.Source, e.Network.Network = f.source, network
		}
	}
	e.Location.Availability = availability("location", e.Location.Location != nil, hasLocations, unreadable)
	e.Network.Availability = availability("network", e.Network.Network != nil, hasNetworks, unreadable)
	return e
}

func (f *file) lookup(addr netip.Addr) (r record, err error) {
	if addr.Is6() && f.reader.Metadata.IPVersion == 4 {
		return nil, nil
	}
	// The file is mapped into memory. If an operator copies another over it, a read
	// can fault, which must cost one answer and not the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			r, err = nil, fmt.Errorf("read %s: %v", f.name, fault)
		}
	}()
	return decode(f.reader.Lookup(addr))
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
