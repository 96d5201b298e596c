package ipdata

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/oschwald/maxminddb-golang/v2"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipdata/source"
)

// database is an open mmdb file.
type database struct {
	reader *maxminddb.Reader

	hasLocations, hasNetworks, hasTraits bool
	hasIPv4, hasIPv6                     bool
	// kinds are the kinds for which the file lists every address that it knows. Only for these does an address's
	// absence mean anything.
	kinds []evidence.Kind
	// blocksOfNetworks is measureNetworks, done once.
	blocksOfNetworks func() map[uint32]int
}

// guarded runs code that reads a mapped file. If an operator copies another over
// it, a read can fault, which must cost one answer and not the process.
func guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the file changed while it was read: %v", fault)
		}
	}()
	return read()
}

func openDatabase(path string, own bool) (*database, error) {
	if err := checkMetadata(path); err != nil {
		return nil, err
	}
	db := &database{}
	db.blocksOfNetworks = sync.OnceValue(db.measureNetworks)
	err := guarded(func() (err error) {
		db.reader, err = openReader(path, own)
		if err != nil {
			return err
		}
		return db.survey()
	})
	if err == nil {
		return db, nil
	}
	if db.reader != nil {
		err = errors.Join(err, db.reader.Close())
	}
	return nil, err
}

func openReader(path string, own bool) (*maxminddb.Reader, error) {
	if !own || runtime.GOOS != "windows" {
		return maxminddb.Open(path)
	}
	// Windows would not let the operator replace a file that is mapped.
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return maxminddb.OpenBytes(content)
}

// survey finds out what the file holds, by reading the first records of each IP version. The file's type name is
// free text, and so is no guide by itself.
func (db *database) survey() (err error) {
	db.hasIPv4, err = db.sample("0.0.0.0/0")
	if err == nil && db.reader.Metadata.IPVersion == 6 {
		db.hasIPv6, err = db.sample("2000::/3")
	}
	// These leave out every flag that is false, so a sample may not show them all.
	if name := strings.ToLower(db.reader.Metadata.DatabaseType); strings.Contains(name, "anonymous-") || strings.Contains(name, "ip-risk") {
		db.hasTraits = true
		db.cover(evidence.KindVPN, evidence.KindTor, evidence.KindProxy, evidence.KindHosting, evidence.KindResidentialProxy)
	}
	if err == nil && !db.hasLocations && !db.hasNetworks && !db.hasTraits {
		return errors.New("holds neither locations, ASNs nor anonymity flags in a known layout")
	}
	return err
}

func (db *database) sample(within string) (found bool, err error) {
	const size = 256
	seen := 0
	for result := range db.reader.NetworksWithin(netip.MustParsePrefix(within), maxminddb.SkipEmptyValues()) {
		record, err := decode(result)
		if err != nil {
			return false, err
		}
		db.hasLocations = db.hasLocations || record.location() != nil
		db.hasNetworks = db.hasNetworks || record.network() != nil
		for kind := range record.flags() {
			db.cover(kind)
		}
		db.hasTraits = db.hasTraits || len(db.kinds) > 0 || len(record.listings()) > 0
		seen++
		if seen == size {
			break
		}
	}
	return seen > 0, nil
}

func (db *database) cover(kinds ...evidence.Kind) {
	db.kinds = slices.Compact(slices.Sorted(slices.Values(append(db.kinds, kinds...))))
}

func (db *database) lookup(addr netip.Addr) (r record, err error) {
	if addr.Is6() && db.reader.Metadata.IPVersion == 4 {
		return nil, nil
	}
	err = guarded(func() (err error) {
		r, err = decode(db.reader.Lookup(addr))
		return err
	})
	return r, err
}

func (db *database) listings(addr netip.Addr) []evidence.Listing {
	record, err := db.lookup(addr)
	listings, otherwise := record.listings(), evidence.Unlisted
	if err != nil {
		listings, otherwise = nil, evidence.Unreadable
	} else if addr.Is4() && !db.hasIPv4 || addr.Is6() && !db.hasIPv6 {
		otherwise = evidence.OtherFamily
	}
	for _, kind := range db.kinds {
		if !slices.ContainsFunc(listings, func(l evidence.Listing) bool { return l.Kind == kind }) {
			listings = append(listings, evidence.Listing{Kind: kind, Answer: otherwise})
		}
	}
	return listings
}

// CheckDatabase walks the whole of an mmdb file, which must hold what its format promises.
func CheckDatabase(ctx context.Context, path string, format source.Format) (err error) {
	db, err := openDatabase(path, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.reader.Close()) }()
	if format == source.Locations && !db.hasLocations {
		return errors.New("it holds no locations")
	}
	if format == source.Networks && !db.hasNetworks {
		return errors.New("it holds no AS numbers")
	}
	// Decoding each of a city file's millions of entries would take minutes.
	const decodeEvery = 64
	seen := 0
	return db.walk(path, func(result maxminddb.Result) error {
		err := result.Err()
		if err == nil && seen%decodeEvery == 0 {
			_, err = decode(result)
			err = errors.Join(err, context.Cause(ctx))
		}
		seen++
		return err
	})
}
