package ipdata

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/ipdata/addrlist"
	"dyetrace/internal/ipdata/source"
)

// file is one data set. It does not change once loaded.
type file struct {
	path              string
	name              string // for the operator: a source's name, or a path in the data folder
	title             string // for visitors
	own               bool   // the operator's, not a download
	info              fs.FileInfo
	checkedSize       int64 // of a download when it arrived; 0 if that is not known
	date              time.Time
	isDatedByDownload bool // The publisher gave no date.
	format            source.Format
	kind              evidence.Kind // of a list
	wholeNetworks     bool
	operator          string // runs every address of a list
	problem           error

	// At most one of these is set.
	db         *database
	list       *addrlist.List
	categories map[uint32]evidence.Kind
}

func (f *file) usable() bool { return f.db != nil || f.list != nil || f.categories != nil }

func (f *file) source() evidence.Source {
	return evidence.Source{Name: f.title, Date: f.date.UTC().Format(time.DateOnly), DateIsOfDownload: f.isDatedByDownload}
}

func (f *file) isOfOneVPN() bool { return f.operator != "" && f.kind == evidence.KindVPN }

// same reports whether two descriptions are of one unchanged file.
func (f *file) same(other *file) bool {
	a, b := f.info, other.info
	if f.path != other.path || a == nil || b == nil {
		return f.path == other.path && a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (f *file) load() (err error) {
	if err := f.checkSize(); err != nil {
		return err
	}
	switch f.format {
	case source.List, source.TorRelays:
		return f.loadList()
	case source.Categories:
		return f.loadCategories()
	}
	f.db, err = openDatabase(f.path, f.own)
	if err == nil {
		f.title, f.date = cmp.Or(f.db.reader.Metadata.DatabaseType, f.title), f.db.reader.Metadata.BuildTime()
		f.isDatedByDownload = false
	}
	return err
}

func (f *file) loadList() error {
	content, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	length, cut := f.wholeLines()
	list, err := addrlist.Read(io.LimitReader(content, length), f.kind)
	if err != nil {
		return err
	}
	if list.Entries == 0 && !f.own {
		return errors.New("holds no entries")
	}
	f.list = list
	// A download's few odd lines were accepted when it was checked.
	if f.own && list.Skipped > 0 {
		return fmt.Errorf("%w (lines skipped: %d)", list.Fault, list.Skipped)
	}
	return cut
}

func (f *file) loadCategories() error {
	if _, cut := f.wholeLines(); cut != nil {
		return cut
	}
	content, err := textfile.ReadBytes(f.path, largestList)
	if err != nil {
		return err
	}
	categories := map[uint32]evidence.Kind{}
	for line := range strings.Lines(string(content)) {
		number, kind, _ := strings.Cut(strings.TrimSpace(line), " ")
		asn, err := strconv.ParseUint(number, 10, 32)
		if err != nil || kind == "" {
			return errors.New("is not a table of AS numbers and their kinds")
		}
		categories[uint32(asn)] = evidence.Kind(kind)
	}
	if len(categories) == 0 {
		return errors.New("holds no entries")
	}
	f.categories = categories
	return nil
}

// ShelfLife is how long data of a kind stays current. Tor exits change daily and proxies within weeks, while a
// network stays of the same type for years.
func ShelfLife(kind evidence.Kind) time.Duration {
	const day = 24 * time.Hour
	switch kind {
	case evidence.KindTor:
		return 3 * day
	case evidence.KindProxy, evidence.KindResidentialProxy, evidence.KindScore:
		return 30 * day
	case evidence.KindVPN, evidence.KindRelay:
		return 90 * day
	}
	return 365 * day
}

func (f *file) stale(kind evidence.Kind, now time.Time) bool {
	return now.Sub(f.date) > ShelfLife(kind)
}

func (f *file) listings(e evidence.Endpoint, now time.Time) (listings []evidence.Listing) {
	switch {
	case f.db != nil:
		listings = f.db.listings(e.Address)
	case f.categories != nil:
		listings = f.askCategories(e.Network.Network)
	case f.isOfOneVPN() && (f.list == nil || !f.list.Contains(e.Address)):
		// That an address is not one provider's says nothing of whether it is a VPN's.
	case f.list != nil && f.list.Entries > 0:
		listings = []evidence.Listing{f.askList(e)}
	case f.kind != "" && f.problem != nil:
		listings = []evidence.Listing{{Kind: f.kind, Answer: evidence.Unreadable}}
	}
	for i := range listings {
		listings[i].Source, listings[i].Stale = f.source(), f.stale(listings[i].Kind, now)
	}
	return listings
}

func (f *file) askList(e evidence.Endpoint) evidence.Listing {
	listing, list, network := evidence.Listing{Kind: f.kind, Answer: evidence.Unlisted}, f.list, e.Network.Network
	switch {
	case list.Contains(e.Address):
		listing.Answer, listing.ByASN = evidence.Listed, f.wholeNetworks
		listing.Operator = f.operator
	case network != nil && list.ContainsASN(network.ASN):
		listing.Answer, listing.ByASN = evidence.Listed, true
	case f.problem != nil: // the address may be on a line that was skipped
		listing.Answer = evidence.Unreadable
	case list.HasIPv4 != list.HasIPv6 && list.HasIPv4 != e.Address.Is4():
		listing.Answer = evidence.OtherFamily
	case network == nil && list.HasASNs():
		listing.Answer = evidence.NeedsASN
	}
	return listing
}

// ProviderOrCarrier is how a table of networks marks an internet provider that also carries many other networks. Some of those
// connect millions of homes, and some only data centres.
const ProviderOrCarrier evidence.Kind = "isp-or-transit"

func (f *file) askCategories(network *evidence.Network) []evidence.Listing {
	if network == nil {
		return []evidence.Listing{{Kind: evidence.KindHosting, Answer: evidence.NeedsASN}}
	}
	kind, known := f.categories[network.ASN]
	if !known {
		return nil
	}
	listings := []evidence.Listing{{Kind: kind, Answer: evidence.Listed, ByASN: true}}
	if kind == ProviderOrCarrier {
		listings[0].Kind = evidence.KindISP
		listings[0].MayBeCarrier = true
	}
	if kind != evidence.KindHosting {
		listings = append(listings, evidence.Listing{Kind: evidence.KindHosting, Answer: evidence.Unlisted, ByASN: true})
	}
	return listings
}
