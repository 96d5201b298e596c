// Package ipdatatest writes small mmdb files for tests.
package ipdatatest

import (
	"bytes"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/expect"
)

// Write saves a file that maps each prefix to its record, built on 2026-01-01. It
// is IPv4 only if its prefixes are.
func Write(tb testing.TB, path, databaseType string, records map[string]mmdbtype.Map) {
	tb.Helper()
	options := mmdbwriter.Options{DatabaseType: databaseType, IPVersion: 4, IncludeReservedNetworks: true, BuildEpoch: 1767225600}
	for prefix := range records {
		if strings.Contains(prefix, ":") {
			options.IPVersion = 6
		}
	}
	tree, err := mmdbwriter.New(options)
	expect.NoError(tb, err)
	for prefix, record := range records {
		_, network, err := net.ParseCIDR(prefix)
		expect.NoError(tb, err)
		expect.NoError(tb, tree.Insert(network, record))
	}
	var file bytes.Buffer
	_, err = tree.WriteTo(&file)
	expect.NoError(tb, err)
	expect.NoError(tb, os.WriteFile(path, file.Bytes(), 0o644))
}

// Network is an ASN record.
func Network(asn uint32, organization string) mmdbtype.Map {
	return mmdbtype.Map{
		"autonomous_system_number":       mmdbtype.Uint32(asn),
		"autonomous_system_organization": mmdbtype.String(organization),
	}
}

// City is a location record in the nested layout, at 52.37, 4.9 give or take 20 km.
func City(countryCode, country, subdivision, city, timeZone string) mmdbtype.Map {
	names := func(name string) mmdbtype.Map { return mmdbtype.Map{"en": mmdbtype.String(name)} }
	return mmdbtype.Map{
		"country":      mmdbtype.Map{"iso_code": mmdbtype.String(countryCode), "names": names(country)},
		"subdivisions": mmdbtype.Slice{mmdbtype.Map{"names": names(subdivision)}},
		"city":         mmdbtype.Map{"names": names(city)},
		"location": mmdbtype.Map{
			"latitude": mmdbtype.Float64(52.37), "longitude": mmdbtype.Float64(4.9),
			"accuracy_radius": mmdbtype.Uint16(20), "time_zone": mmdbtype.String(timeZone),
		},
	}
}
