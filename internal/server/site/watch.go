package site

import (
	"net/http"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/routing"
)

const watchPath = "/watch"

// WatchData tells the watch page where to send its probes. A field is empty if the server lacks that service.
type WatchData struct {
	Origin4 string `json:"origin4,omitempty"`
	Origin6 string `json:"origin6,omitempty"`
	// Spare4 and Spare6 lead where Origin4 and Origin6 do, with any number in place of their asterisk.
	Spare4 string `json:"spare4,omitempty"`
	Spare6 string `json:"spare6,omitempty"`
	// DNSOrigin has an asterisk where a probe's label goes.
	DNSOrigin string `json:"dns_origin,omitempty"`
	// StandInOrigin takes its place for a lab, on a site without a zone. Its names do not resolve.
	StandInOrigin string `json:"stand_in_origin,omitempty"`
	// STUN holds an address and port for each IP version. They are not names, so they work while DNS is down.
	STUN []string `json:"stun"`
	// STUNByName is the IPv4 server by name, for visitors behind NAT64.
	STUNByName string `json:"stun_by_name,omitempty"`
}

// WatchURL returns the URL of the watch page, or "" in local mode.
func (l Layout) WatchURL() string {
	if !l.IsPublic() {
		return ""
	}
	return l.Origin(l.MainHost()) + watchPath
}

func (l Layout) watchData() *WatchData {
	data := &WatchData{STUN: []string{}}
	if l.DNSPort != 0 {
		data.DNSOrigin = l.Origin(l.Domain.AnyProbe())
	}
	if l.LacksZone() {
		data.StandInOrigin = l.Origin(zone.StandIn.AnyProbe())
	}
	for _, family := range l.families() {
		var origin, spares string
		if family.Web != "" {
			origin = l.Origin(family.Web)
		}
		if l.DNSPort != 0 {
			spares = l.Origin(l.Domain.SpareHosts(family.Version))
		}
		if family.Version == 4 {
			data.Origin4, data.Spare4 = origin, spares
		} else {
			data.Origin6, data.Spare6 = origin, spares
		}
		if l.STUNPort == 0 {
			continue
		}
		data.STUN = append(data.STUN, hostPort(family.Address.String(), l.STUNPort))
		if family.Version == 4 && family.Name != "" {
			data.STUNByName = hostPort(family.Name, l.STUNPort)
		}
	}
	return data
}

// describeExit answers a probe from the watch page with the caller's address and its owner. It stores nothing.
func (s *site) describeExit(w http.ResponseWriter, r *http.Request) error {
	s.Visitors.Add(routing.Source(r))
	w.Header().Set("Connection", "close") // so that the next probe opens a new connection
	return routing.WriteJSON(w, http.StatusOK, s.Data.Lookup(routing.Source(r)))
}

func (s *site) readSightings(w http.ResponseWriter, r *http.Request) error {
	if err := requirePrivacy(r); err != nil {
		return err
	}
	isFromPageOrigin := hostOf(r) == string(s.Domain) || s.LacksZone() && r.Header.Get(pageHeader) != ""
	if !isFromPageOrigin {
		w.Header().Set("Connection", "close") // or the probes to this host would reuse the connection
	}
	seen, err := s.Visits.ReadWithSightings(r.PathValue("id"))
	if err != nil {
		return explainStore(err)
	}
	for i := range seen.Sightings {
		sighting := &seen.Sightings[i]
		sighting.Source = s.Data.Lookup(sighting.Source.Address)
		if sighting.ClientSubnet != nil {
			sighting.ClientSubnet.Endpoint = s.Data.Lookup(sighting.ClientSubnet.Prefix.Addr())
		}
	}
	seen.Describe(s.Data.Lookup)
	now := time.Now()
	return s.writeForPage(w, r, api.Sightings{
		Time:        now.UnixMilli(),
		Sightings:   seen.Sightings,
		Roles:       rules.RolesOf(nil, seen.Resolvers, s.Data.Intel),
		Reachable:   s.arrivals.reachable(seen, now),
		Truncated:   seen.Truncated,
		Interrupted: seen.Interrupted,
		LastLoss:    s.Losses.Last(),
	})
}
