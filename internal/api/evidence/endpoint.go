package evidence

import (
	"net/netip"
	"slices"

	"dyetrace/internal/ipaddr"
)

// IP is an address with its family and scope.
type IP struct {
	Address netip.Addr   `json:"address"`
	Version int          `json:"version"`
	Scope   ipaddr.Scope `json:"scope"`
}

// Owner is what IP data says about an address.
type Owner struct {
	Location LocationSection `json:"location"`
	Network  NetworkSection  `json:"network"`
}

// Endpoint is an address with what IP data says about it.
type Endpoint struct {
	IP
	Owner
}

// LocationSection is a Location, or the reason for having none.
type LocationSection struct {
	Availability
	*Location
}

// Location is a database's estimate for an address, not the position of a device.
type Location struct {
	CountryCode      string   `json:"country_code,omitempty"`
	Country          string   `json:"country,omitempty"`
	Subdivision      string   `json:"subdivision,omitempty"`
	SubdivisionCode  string   `json:"subdivision_code,omitempty"`
	PostalCode       string   `json:"postal_code,omitempty"`
	City             string   `json:"city,omitempty"`
	Latitude         *float64 `json:"latitude,omitempty"`
	Longitude        *float64 `json:"longitude,omitempty"`
	AccuracyRadiusKm int      `json:"accuracy_radius_km,omitempty"`
	TimeZone         string   `json:"time_zone,omitempty"`
	// TimeZoneEstimated means that the data has no zone, and this is the nearest in the country.
	TimeZoneEstimated bool `json:"time_zone_estimated,omitempty"`
	// CountryTimeZones is every zone of the country, under tzdata's current names.
	CountryTimeZones []string `json:"country_time_zones,omitempty"`
	Source           Source   `json:"source"`
}

// NetworkSection is a Network, or the reason for having none.
type NetworkSection struct {
	Availability
	*Network
}

// Network is the autonomous system that announces an address.
type Network struct {
	ASN          uint32 `json:"asn"`
	Organization string `json:"organization,omitempty"`
	Source       Source `json:"source"`
}

// Source names the data set behind an answer.
type Source struct {
	Name string `json:"name"`
	Date string `json:"date"` // when it was built, as YYYY-MM-DD
	// DateIsOfDownload is set if the publisher gave no date, so that the data may be older.
	DateIsOfDownload bool `json:"date_is_of_download,omitempty"`
}

// When gives the date for a person to read.
func (s Source) When() string {
	if s.DateIsOfDownload {
		return "downloaded " + s.Date
	}
	return s.Date
}

// PublicOnly returns a new list of the endpoints whose addresses are public.
func PublicOnly(endpoints []Endpoint) []Endpoint {
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool { return e.Scope != ipaddr.Public })
}

// InFamily returns a new list of the endpoints that have one IP version.
func InFamily(endpoints []Endpoint, version int) []Endpoint {
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool { return e.Version != version })
}

// EndpointsOf returns the addresses that some resolvers asked from.
func EndpointsOf(resolvers []Resolver) (endpoints []Endpoint) {
	for _, resolver := range resolvers {
		endpoints = append(endpoints, resolver.Endpoint)
	}
	return endpoints
}
