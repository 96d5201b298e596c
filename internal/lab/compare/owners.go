package compare

import (
	"cmp"
	"net/netip"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
)

// Address is an exit or a resolver, with what the IP data says of it.
type Address struct {
	Address  netip.Addr `json:"address"`
	ASN      uint32     `json:"asn,omitempty"`
	Operator string     `json:"operator,omitempty"`
	City     string     `json:"city,omitempty"`
	// Country is a code of two letters.
	Country string `json:"country,omitempty"`

	// Listing is given for an exit, and ListedBy names the lists that hold it.
	Listing  Listing  `json:"vpn_lists,omitempty"`
	ListedBy []string `json:"listed_by,omitempty"`
	// AlsoWithoutVPN is set for a resolver that the device used before it connected, too.
	AlsoWithoutVPN bool `json:"also_without_vpn,omitempty"`
}

// Listing says whether an address is on the lists of VPN servers.
type Listing string

// The listings.
const (
	Listed Listing = "listed"
	// NearListed is on no list itself, and shares its block with several servers that are.
	NearListed Listing = "near_listed"
	Unlisted   Listing = "unlisted"
	// ListingUnknown means that no current list could answer for the address.
	ListingUnknown Listing = "unknown"
)

// LookUpOwners completes the addresses from the IP data in a folder, and sends nothing anywhere. It returns the files' problems.
func (t *Table) LookUpOwners(dataDir string) (problems []error) {
	var treatAsPublic []netip.Prefix
	for _, row := range t.Rows {
		treatAsPublic = append(treatAsPublic, row.treatAsPublic...)
	}
	classifier, err := ipaddr.NewClassifier(treatAsPublic)
	if err != nil {
		return []error{err}
	}
	data, problems := ipdata.Open(dataDir, classifier)
	defer func() { _ = data.Close() }()
	t.UsesDBIP = data.UsesDBIP()
	for _, row := range t.Rows {
		for i := range row.Resolvers {
			row.Resolvers[i].setOwner(data.Lookup(row.Resolvers[i].Address))
		}
		for i := range row.Exits {
			intel := data.Intel(row.Exits[i].Address)
			row.Exits[i].setOwner(intel.Endpoint)
			row.Exits[i].Listing, row.Exits[i].ListedBy = findListing(intel.Listings)
		}
	}
	return problems
}

func (a *Address) setOwner(found evidence.Endpoint) {
	network := cmp.Or(found.Network.Network, &evidence.Network{})
	location := cmp.Or(found.Location.Location, &evidence.Location{})
	a.ASN = network.ASN
	a.Operator = network.Organization
	a.City = location.City
	a.Country = location.CountryCode
}

// findListing calls an address unlisted only if a current list was able to say so, and no list was unreadable.
func findListing(all []evidence.Listing) (listing Listing, listedBy []string) {
	var isNear, isUnlisted, isUnreadable bool
	for _, l := range all {
		switch {
		case l.Kind != evidence.KindVPN:
		case l.Answer == evidence.Listed && l.Neighbours > 0:
			isNear = true
		case l.Answer == evidence.Listed:
			listedBy = append(listedBy, l.Source.Name)
		case l.Answer == evidence.Unlisted && !l.Stale:
			isUnlisted = true
		case l.Answer == evidence.Unreadable:
			isUnreadable = true
		}
	}
	slices.Sort(listedBy)
	switch {
	case len(listedBy) > 0:
		return Listed, slices.Compact(listedBy)
	case isNear:
		return NearListed, nil
	case isUnlisted && !isUnreadable:
		return Unlisted, nil
	}
	return ListingUnknown, nil
}
