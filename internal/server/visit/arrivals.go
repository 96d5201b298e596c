package visit

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
)

const (
	// burstMillis is how close two arrivals must be to count as one. The watch page leaves twice as long between its
	// probes.
	burstMillis = 250
	// maxOrigins has room for every address, and for every resolver with each of its client subnets and without one.
	maxOrigins = 2*maxAddresses + maxResolvers*(maxSubnets+1)
	// maxTimes is the most arrival times that one visit keeps. The watch page starts a new visit every 25 s, and needs
	// about 200.
	maxTimes = 1000
	// originCost is the bytes that one origin counts for, without its times.
	originCost = 112
	// timeCost is the bytes that one time counts for, including the spare capacity of its slice.
	timeCost = 16
)

// origin is where some probes came from, and the service that they reached.
type origin struct {
	Service string       `json:"service"`
	Source  netip.Addr   `json:"source"`
	Subnet  netip.Prefix `json:"subnet,omitzero"`
}

// arrivals is also the stored form of a sighting.
type arrivals struct {
	origin
	Times []int64 `json:"times"` // Unix milliseconds, in order
}

// noteQuery records when a query arrived. It ignores a name that this resolver has asked for before, because a
// resolver may repeat a query long after the device asked.
func (r *record) noteQuery(resolver *evidence.Resolver, query evidence.Query, now time.Time) {
	from := origin{Service: evidence.ServiceDNS, Source: query.Source, Subnet: query.ClientSubnet}
	if slices.Contains(resolver.Probes, query.Probe) && r.arrivalsFrom(from) != nil {
		return
	}
	r.noteArrival(from, now.UnixMilli())
}

// noteArrival records a time, which need not be later than the last. Once a visit is full, each origin still keeps
// its first time and its latest.
func (r *record) noteArrival(from origin, at int64) {
	kept := r.arrivalsFrom(from)
	if kept == nil {
		if len(r.arrivals) == maxOrigins {
			r.truncated = true
			return
		}
		kept = &arrivals{origin: from}
		r.arrivals = append(r.arrivals, kept)
		r.size += originCost
	}
	place, _ := slices.BinarySearch(kept.Times, at-burstMillis)
	if place < len(kept.Times) && kept.Times[place] <= at+burstMillis {
		return
	}
	last := len(kept.Times) - 1
	if r.arrivalTimes >= maxTimes && last > 0 {
		kept.Times[last] = max(kept.Times[last], at)
		return
	}
	r.arrivalTimes++
	kept.Times = slices.Insert(kept.Times, place, at)
	r.size += timeCost
}

func (r *record) arrivalsFrom(from origin) *arrivals {
	for _, kept := range r.arrivals {
		if kept.origin == from {
			return kept
		}
	}
	return nil
}

// sightings returns copies, with their addresses not yet described.
func (r *record) sightings() []evidence.Sighting {
	sightings := make([]evidence.Sighting, len(r.arrivals))
	for i, kept := range r.arrivals {
		sightings[i] = evidence.Sighting{Service: kept.Service, Times: slices.Clone(kept.Times)}
		sightings[i].Source.Address = kept.Source
		if kept.Subnet.IsValid() {
			sightings[i].ClientSubnet = &evidence.ClientSubnet{Prefix: kept.Subnet}
		}
	}
	return sightings
}

// arrivalsOf turns a sighting back into its stored form.
func arrivalsOf(sighting evidence.Sighting) arrivals {
	from := origin{Service: sighting.Service, Source: sighting.Source.Address}
	if sighting.ClientSubnet != nil {
		from.Subnet = sighting.ClientSubnet.Prefix
	}
	return arrivals{from, sighting.Times}
}
