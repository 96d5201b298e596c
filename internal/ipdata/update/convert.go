package update

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipdata"
)

// This file turns the sources that are published as JSON into the lines in which they are kept.

// carriersWithHomes are the networks of the first tier that connect homes themselves: AT&T, Verizon, Telekom and Liberty Global.
var carriersWithHomes = []uint32{7018, 701, 3320, 6830}

// kindOfNetwork reads ipverse's category and role. Its "isp" includes carriers that only connect other networks.
func kindOfNetwork(asn uint32, category, role string) evidence.Kind {
	switch {
	case category != "isp":
		return categories[category]
	case slices.Contains(carriersWithHomes, asn):
		return evidence.KindISP
	case role == "tier1_transit":
		return evidence.KindTransit
	case role == "major_transit":
		return ipdata.ProviderOrCarrier
	}
	return evidence.KindISP
}

// writeTorNetworks reduces an Onionoo document to the IPv6 networks of its relays, and returns its date. A relay's exit
// address is not published for IPv6. It is nearly always in the same /64 as the relay's own.
func writeTorNetworks(out io.Writer, in io.Reader) (published time.Time, err error) {
	var document struct {
		Published string `json:"relays_published"`
		Relays    []struct {
			Addresses []netip.AddrPort `json:"or_addresses"`
		}
	}
	content, err := io.ReadAll(in)
	if err != nil {
		return published, err
	}
	if err := json.Unmarshal(content, &document); err != nil {
		return published, fmt.Errorf("the file is no Onionoo document: %w", err)
	}
	lines := bufio.NewWriter(out)
	for _, relay := range document.Relays {
		for _, address := range relay.Addresses {
			if address.Addr().Unmap().Is6() {
				_, _ = fmt.Fprintln(lines, netip.PrefixFrom(address.Addr(), 64).Masked()) // Flush reports a failure.
			}
		}
	}
	published, _ = time.Parse(time.DateTime, document.Published) // Without a date, the download's own stands in.
	return published, lines.Flush()
}

var categories = map[string]evidence.Kind{
	"hosting": evidence.KindHosting, "business": evidence.KindBusiness,
	"education_research": evidence.KindEducation, "government_admin": evidence.KindGovernment,
}

// writeCategories reduces ipverse's as.json to each network's number and kind,
// holding one entry in memory at a time.
func writeCategories(out io.Writer, in io.Reader) error {
	const entryLimit = 1 << 20
	window := &io.LimitedReader{R: in, N: entryLimit}
	decoder, lines := json.NewDecoder(window), bufio.NewWriter(out)
	if first, err := decoder.Token(); err != nil || first != json.Delim('[') {
		return errors.Join(errors.New("the file is not a JSON list"), err)
	}
	count := 0
	for ; decoder.More(); window.N = entryLimit {
		var entry struct {
			ASN      uint32
			Metadata struct{ Category, NetworkRole string }
		}
		if err := decoder.Decode(&entry); err != nil {
			return fmt.Errorf("read the JSON list: %w", err)
		}
		kind := kindOfNetwork(entry.ASN, entry.Metadata.Category, entry.Metadata.NetworkRole)
		if kind != "" && entry.ASN != 0 {
			_, _ = fmt.Fprintln(lines, entry.ASN, kind) // Flush reports a failure
			count++
		}
	}
	if _, err := decoder.Token(); err != nil {
		return errCut
	}
	// To the very end, where gzip has its checksum.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return err
	}
	if count == 0 {
		return errors.New("no network in the file has a category")
	}
	return lines.Flush()
}
