package evidence

import "slices"

// Intel is everything that the server's data says about one address, and its name.
type Intel struct {
	Endpoint
	Listings   []Listing  `json:"listings"`
	ReverseDNS ReverseDNS `json:"reverse_dns"`
}

// IsListedAs reports whether any data set lists the address as one kind.
func (i Intel) IsListedAs(kind Kind) bool {
	return slices.ContainsFunc(i.Listings, func(l Listing) bool { return l.Kind == kind && l.Answer == Listed })
}

// Listing is one data set's answer to whether an address is of one kind.
type Listing struct {
	Kind   Kind   `json:"kind"`
	Answer Answer `json:"answer"`
	Source Source `json:"source"`
	// ByASN means that the entry names the address's whole network.
	ByASN bool `json:"by_asn,omitempty"`
	// Neighbours is set if the address is on no list itself. It counts the listed servers in its block or, with ByASN, in its network.
	Neighbours int `json:"neighbours,omitempty"`
	// MayBeCarrier marks an internet provider that also carries many other networks, and may connect no homes at all.
	MayBeCarrier bool `json:"may_be_carrier,omitempty"`
	// Stale means that the data is too old to tell what an address is today.
	Stale bool `json:"stale,omitempty"`
	// Operator is the service behind the address, where the data names one.
	Operator string `json:"operator,omitempty"`
	// Confidence and Risk run from 0 to 100, and are nil where the data gives none.
	Confidence *float64 `json:"confidence,omitempty"`
	Risk       *float64 `json:"risk,omitempty"`
}

// Kind is what a data set lists.
type Kind string

// The first group of kinds are services that can hide a user. The second group are ordinary types of network.
const (
	KindProxy            Kind = "proxy"
	KindVPN              Kind = "vpn"
	KindTor              Kind = "tor"
	KindHosting          Kind = "hosting"
	KindRelay            Kind = "relay"
	KindResidentialProxy Kind = "residential-proxy"

	KindISP    Kind = "isp"
	KindMobile Kind = "mobile"
	// KindTransit is a carrier that connects other networks, and few homes.
	KindTransit    Kind = "transit"
	KindBusiness   Kind = "business"
	KindEducation  Kind = "education"
	KindGovernment Kind = "government"
	// KindScore is an entry with a confidence or a risk, whatever else it says.
	KindScore Kind = "score"
)

// Answer is what came of asking one data set.
type Answer string

// The answers. Only the first two say anything about the address.
const (
	Listed      Answer = "listed"
	Unlisted    Answer = "unlisted"
	OtherFamily Answer = "other_family" // the data has no address of this family
	NeedsASN    Answer = "needs_asn"    // the data lists networks, and this one's number is not known
	Unreadable  Answer = "unreadable"   // the file, or a part of it, could not be read
)

// ReverseDNS is the name in an address's PTR record. Whoever holds the address chooses it.
type ReverseDNS struct {
	Status ReverseStatus `json:"status"`
	Name   string        `json:"name,omitempty"`
}

// ReverseStatus is the outcome of a reverse look-up.
type ReverseStatus string

// The outcomes.
const (
	ReverseFound    ReverseStatus = "found"
	ReverseNone     ReverseStatus = "none"
	ReverseFailed   ReverseStatus = "failed"
	ReverseNotTried ReverseStatus = "not_tried"
)
