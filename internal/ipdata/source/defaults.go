package source

import (
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
)

const (
	day      = 24 * time.Hour
	megabyte = 1 << 20

	dbip   = "https://download.db-ip.com/free/dbip-"
	github = "https://raw.githubusercontent.com/"
)

// Defaults returns every source with its publisher's URL. The small ones that a verdict needs come first.
func Defaults() []Source {
	return slices.Concat(smallSources(), providerLists(), largeSources())
}

func smallSources() []Source {
	x4b := func(name, title, path string, kind evidence.Kind, version int) Source {
		s := smallList(name, title, github+"X4BNet/lists_vpn/main/"+path, kind)
		s.Version = version
		s.WholeNetworks = kind == evidence.KindHosting
		return s
	}
	torExits := smallList("tor", "Tor Project exit list", "https://check.torproject.org/torbulkexitlist", evidence.KindTor)
	torExits.Every = time.Hour
	torExits.MaxBytes = 4 * megabyte
	const onionoo = "https://onionoo.torproject.org/details?flag=Exit&running=true&fields=or_addresses"
	torRelays := smallList("tor-ipv6", "Tor Project relay list", onionoo, evidence.KindTor)
	torRelays.Format = TorRelays
	torRelays.Version = 6
	torRelays.Every = 6 * time.Hour
	return []Source{
		{
			Name:     "dbip-asn",
			Title:    "DB-IP ASN Lite",
			URL:      dbip + "asn-lite-" + Month + ".mmdb.gz",
			Format:   Networks,
			Every:    day,
			MaxBytes: 128 * megabyte,
			IsSmall:  true,
		},
		x4b("vpn-ipv4", "X4BNet VPN ranges", "output/vpn/ipv4.txt", evidence.KindVPN, 4),
		x4b("vpn-ipv6", "X4BNet VPN ranges", "output/vpn/ipv6.txt", evidence.KindVPN, 6),
		x4b("vpn-asn", "X4BNet VPN networks", "input/vpn/ASN.txt", evidence.KindVPN, 0),
		x4b("hosting-ipv4", "X4BNet datacenter ranges", "output/datacenter/ipv4.txt", evidence.KindHosting, 4),
		x4b("hosting-ipv6", "X4BNet datacenter ranges", "output/datacenter/ipv6.txt", evidence.KindHosting, 6),
		x4b("hosting-asn", "X4BNet datacenter networks", "input/datacenter/ASN.txt", evidence.KindHosting, 0),
		torExits,
		torRelays,
	}
}

func smallList(name, title, url string, kind evidence.Kind) Source {
	return Source{Name: name, Title: title, URL: url, Format: List, Kind: kind, Every: day, MaxBytes: 16 * megabyte, IsSmall: true}
}

// providerLists hold the servers that VPN providers publish themselves, as two projects collect them.
func providerLists() []Source {
	list := func(name, provider, path string) Source {
		s := smallList(name, "the list of "+provider+" servers", github+path, evidence.KindVPN)
		s.Operator = provider
		return s
	}
	collected := func(name, provider string) Source {
		return list(name, provider, "Joe12387/open-source-vpn-ip-lists/HEAD/"+name+".txt")
	}
	return []Source{
		collected("airvpn", "AirVPN"),
		collected("ivpn", "IVPN"),
		collected("mullvad", "Mullvad"),
		collected("nordvpn", "NordVPN"),
		collected("ovpn", "OVPN"),
		collected("pia", "Private Internet Access"),
		collected("protonvpn", "Proton VPN"),
		list("protonvpn-exits", "Proton VPN", "tn3w/ProtonVPN-IPs/master/protonvpn_ips.txt"),
		collected("riseupvpn", "RiseupVPN"),
		collected("surfshark", "Surfshark"),
		collected("windscribe", "Windscribe"),
	}
}

func largeSources() []Source {
	return []Source{
		{
			Name:     "as-metadata",
			Title:    "ipverse AS metadata",
			URL:      github + "ipverse/as-metadata/master/as.json",
			Format:   Categories,
			Every:    7 * day,
			MaxBytes: 256 * megabyte,
		},
		{
			Name:     "icloud-relay",
			Title:    "iCloud Private Relay ranges",
			URL:      "https://mask-api.icloud.com/egress-ip-ranges.csv",
			Format:   List,
			Kind:     evidence.KindRelay,
			Operator: "iCloud Private Relay",
			Every:    7 * day,
			MaxBytes: 48 * megabyte,
		},
		{
			Name:     "dbip-city",
			Title:    "DB-IP City Lite",
			URL:      dbip + "city-lite-" + Month + ".mmdb.gz",
			Format:   Locations,
			Every:    day,
			MaxBytes: 512 * megabyte,
		},
	}
}
