package ipdata

import (
	"net/netip"
	"sync"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

// This file infers what an unlisted address is from the VPN servers around it. A provider rents addresses by the block, and
// several providers rent from the same small networks.

const (
	// A block is a /24 of IPv4 or a /48 of IPv6. It is a VPN's if it holds this many listed servers.
	serversToFillBlock = 4
	// A network is one of servers if it holds this many, in several IPv4 blocks that make up a fiftieth of it or more.
	serversToFillNetwork = 5
	blocksPerFilledBlock = 50
	// mostServers bounds the work on one list. The largest provider has about 10,000.
	mostServers = 100_000
)

func blockOf(addr netip.Addr) netip.Prefix { return ipaddr.Mask(addr, 24, 48) }

// neighbours counts the servers on the providers' own lists. It is made when it is first needed.
type neighbours struct {
	source    evidence.Source
	inBlock   map[netip.Prefix]int
	inNetwork map[uint32]*crowd
}

// crowd is the IPv4 servers in one network.
type crowd struct{ servers, blocks int }

func countNeighbours(files []*file) *neighbours {
	n := &neighbours{inNetwork: map[uint32]*crowd{}}
	n.inBlock, n.source = countByBlock(files)
	n.source.Name = "VPN providers' lists"
	networks := networkDatabase(files)
	for block, servers := range n.inBlock {
		if networks == nil || !block.Addr().Is4() {
			continue
		}
		record, _ := networks.lookup(block.Addr()) // A block that cannot be looked up counts for no network.
		network := record.network()
		if network == nil {
			continue
		}
		if n.inNetwork[network.ASN] == nil {
			n.inNetwork[network.ASN] = &crowd{}
		}
		n.inNetwork[network.ASN].servers += servers
		n.inNetwork[network.ASN].blocks++
	}
	return n
}

// countByBlock counts each address of the providers' lists once. It returns the newest list's date with them.
func countByBlock(files []*file) (inBlock map[netip.Prefix]int, newest evidence.Source) {
	inBlock = map[netip.Prefix]int{}
	isCounted := map[netip.Addr]bool{}
	for _, f := range files {
		if f.list == nil || !f.isOfOneVPN() {
			continue
		}
		if f.source().Date > newest.Date {
			newest = f.source()
		}
		for _, server := range f.list.Addresses(mostServers) {
			if !isCounted[server] {
				isCounted[server] = true
				inBlock[blockOf(server)]++
			}
		}
	}
	return inBlock, newest
}

func networkDatabase(files []*file) *database {
	for _, f := range files {
		if f.db != nil && f.db.hasNetworks {
			return f.db
		}
	}
	return nil
}

// lazyNeighbours lets a command that asks about nothing start without counting.
func lazyNeighbours(files []*file) func() *neighbours {
	return sync.OnceValue(func() *neighbours { return countNeighbours(files) })
}

// inferred returns what an address's neighbours suggest, if its own listings do not already say as much.
func (d *Data) inferred(intel evidence.Intel) []evidence.Listing {
	if intel.IsListedAs(evidence.KindVPN) {
		return nil
	}
	n := d.neighbours()
	listing := evidence.Listing{Answer: evidence.Listed, Source: n.source}
	if servers := n.inBlock[blockOf(intel.Address)]; servers >= serversToFillBlock {
		listing.Kind = evidence.KindVPN
		listing.Neighbours = servers
		return []evidence.Listing{listing}
	}
	if intel.Network.Network == nil || intel.IsListedAs(evidence.KindHosting) {
		return nil
	}
	around := n.inNetwork[intel.Network.ASN]
	if around == nil || around.servers < serversToFillNetwork || around.blocks < 2 {
		return nil
	}
	size := networkDatabase(d.files).blocksOfNetworks()[intel.Network.ASN]
	if size == 0 || size > around.blocks*blocksPerFilledBlock {
		return nil
	}
	listing.Kind = evidence.KindHosting
	listing.ByASN = true
	listing.Neighbours = around.servers
	return []evidence.Listing{listing}
}

// measureNetworks counts the IPv4 blocks of each network. It reads all of the file, which takes some tenths of a second.
func (db *database) measureNetworks() map[uint32]int {
	blocks := map[uint32]int{}
	_ = guarded(func() error { // If the file changes meanwhile, some networks have no size, and nothing is inferred of them.
		addresses := map[uintptr]int{}
		for result := range db.reader.NetworksWithin(netip.MustParsePrefix("0.0.0.0/0")) {
			addresses[result.Offset()] += 1 << (32 - min(32, result.Prefix().Bits()))
		}
		for offset, count := range addresses {
			var asn uint32
			if db.reader.LookupOffset(offset).DecodePath(&asn, "autonomous_system_number") == nil {
				blocks[asn] += (count + 255) / 256
			}
		}
		return nil
	})
	return blocks
}
