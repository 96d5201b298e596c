// Package server joins the listeners, the store and the site into what `dyetrace
// serve` runs.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/server/certs"
	"dyetrace/internal/server/certs/acmecert"
	"dyetrace/internal/server/cluster"
	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/dnsserver"
	"dyetrace/internal/server/httptap"
	"dyetrace/internal/server/labrelay"
	"dyetrace/internal/server/limits/capacity"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/limits/share"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/metrics"
	"dyetrace/internal/server/quictap"
	"dyetrace/internal/server/site"
	"dyetrace/internal/server/stunserver"
	"dyetrace/internal/server/tools/blocklist"
	"dyetrace/internal/server/tools/guard"
	"dyetrace/internal/server/tracker"
)

// shutdownGrace is how long requests get to finish. The longest, a proxy check, takes 13 s.
const shutdownGrace = 15 * time.Second

// Config describes a server.
type Config struct {
	// A public site has either a Domain that is delegated to it, or Hosts. With neither, the server is in local mode.
	Domain zone.Domain
	Hosts  []string // ordinary names and addresses, the main one first
	// PublicIPs are what the domain's names resolve to. With Hosts they may be left to be found.
	PublicIPs []netip.Addr

	HTTP, HTTPS, DNS, STUN listen.Address
	QUIC                   *listen.Address // nil to share the HTTPS address
	Metrics                listen.Address
	// These are the ports that visitors use, if port forwarding or a proxy makes them differ
	// from those that the server listens on. Otherwise they are 0.
	PublicHTTPPort, PublicHTTPSPort uint16
	Proxies                         httptap.Proxies

	// With neither Certificate nor ACME, the server signs its own.
	Certificate      *tls.Certificate
	CertificateFiles *certs.Reloader // the files of Certificate; nil never to reload it
	ACME             *acmecert.Config
	ExtraNames       []string // for a self-signed certificate

	DataDir    datadir.Dir
	Classifier ipaddr.Classifier
	Store      *cluster.Address // nil for memory
	Caps       capacity.Caps    // the zero value to size them for this machine
	RateLimits bool
	LabKey     string              // lifts the limits for lab runs; empty for none
	Outside    publicstun.Services // the public services that local mode asks, on request
	Auditor    site.Auditor        // audits this machine for the page in local mode; nil for none
	Timeouts   httptap.Timeouts
	Log        *slog.Logger

	// Sources are the sets of IP data to use. If it is nil, the server reads every set that has
	// already been downloaded, and fetches none.
	Sources  []source.Source
	Download bool // whether to fetch the Sources
	// Resolver is for reverse DNS and the tools. If it is nil, reverse DNS is off and the tools use the system's.
	Resolver *net.Resolver
	// ResolverAddress is where Resolver asks, unless that is left to the system.
	ResolverAddress netip.AddrPort

	Blocklists      []string         // their zones
	PublicResolvers []netip.AddrPort // for the DNS look-up
	ProxyChecker    bool
	Tracker         bool // whether to offer the torrent test
	Contact         site.Contact
}

// Server has its sockets open, and starts to answer when Run is called. Only Run closes it, so Run must be called.
type Server struct {
	// Sockets holds each service's address under its name: "http", "https", "quic",
	// "dns", "stun" or "metrics".
	Sockets map[string]*listen.Sockets
	Layout  site.Layout
	// SelfSignedPath is the certificate for clients to trust, if the server made its own.
	SelfSignedPath string
	// Certificate is empty while the first is being ordered, and if each of several hosts has its own.
	Certificate certs.Current
	Data        *ipdata.Data
	// Warnings are the problems that do not keep the server from running.
	Warnings []error

	config     Config
	limits     limits
	pinned     certs.Pinned
	acme       *acmecert.Manager
	zoneless   *zoneless           // nil unless the site has Hosts
	challenges acmecert.Challenges // nil unless they are answered over HTTP
	visits     store
	node       *cluster.Node    // nil unless the store is shared
	metrics    *metrics.Metrics // nil unless they are served
	tracker    *tracker.Server  // nil if it is off
	web        *httptap.Server
	quic       []*quictap.Server
	loops      []func() error // one for each socket; Run starts them
}

// ListenError says that a service could not open its address.
type ListenError struct {
	Service string
	Socket  *listen.Error
}

func (e *ListenError) Error() string { return e.Socket.Error() }

// Open opens every socket, or none.
func Open(config Config) (_ *Server, err error) {
	s := &Server{config: config, Sockets: map[string]*listen.Sockets{}}
	s.limits.Caps = cmp.Or(config.Caps, capacity.ThisMachine().Caps())
	s.Data, s.Warnings = ipdata.Open(string(config.DataDir), config.Classifier, config.Sources...)
	defer func() {
		if err != nil {
			s.closeSockets()
			_ = s.Data.Close()
			stopStore := s.runStore()
			stopStore()
		}
	}()
	if err := s.listen(); err != nil {
		return nil, err
	}
	s.findHosts()
	s.warnOfUnreachable()
	if err := s.openStore(); err != nil {
		return nil, err
	}
	if err := s.prepareCertificate(); err != nil {
		return nil, err
	}
	s.warnOfHostLimits()
	s.prepareMetrics()
	s.prepareLimits()
	s.prepareTracker()
	lab := labrelay.New(config.LabKey, s.labEndpoint, s.Layout.WatchURL())
	handler, err := site.New(site.Config{
		Layout:       s.Layout,
		SelfSigned:   s.SelfSignedPath != "",
		Classifier:   config.Classifier,
		Data:         s.Data,
		Downloads:    config.Download,
		Visits:       s.visits,
		Store:        s.describeStore(),
		Lab:          lab,
		Tracker:      s.tracker,
		PinnedHashes: s.pinnedHashes,
		VisitLimit:   s.sharedLimiter("visits", site.VisitLimit),
		Door:         s.limits.door,
		Visitors:     s.limits.visitors,
		Losses:       s.limits.losses,
		Outside:      config.Outside,
		Auditor:      config.Auditor,
		OutsideLimit: s.limiter("real_connection", site.OutsideLimit),
		ReverseDNS:   rdns.New(config.Resolver),
		ReverseLimit: s.sharedLimiter("reverse_dns", site.ReverseLimit),
		RepeatLimit:  s.limiter("repeated_reverse_dns", site.RepeatLimit),
		Tools:        s.tools(),
		Contact:      config.Contact,
		Log:          config.Log,
	})
	if err != nil {
		return nil, err
	}
	s.prepareDNSAndSTUN(lab.Logs)
	if err := s.prepareWeb(handler); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) listen() error {
	c := s.config
	web := httptap.ListenConfig()
	type service struct {
		name      string
		address   listen.Address
		protocols listen.Protocols
	}
	services := []service{
		{"https", c.HTTPS, listen.Protocols{TCP: &web, UDP: c.QUIC == nil}},
		{"http", c.HTTP, listen.Protocols{TCP: &web}},
		{"dns", c.DNS, listen.Protocols{TCP: &net.ListenConfig{}, UDP: true}},
		{"stun", c.STUN, listen.Protocols{UDP: true}},
		{"metrics", c.Metrics, listen.Protocols{TCP: &net.ListenConfig{}}},
	}
	if c.QUIC != nil {
		services = append(services, service{"quic", *c.QUIC, listen.Protocols{UDP: true}})
	}
	// Ports that the operator chose are opened first. A default port can then move if one of them has taken it.
	for _, movable := range []bool{false, true} {
		for _, service := range services {
			if service.address.Movable != movable {
				continue
			}
			sockets, err := listen.Open(service.address, service.protocols)
			if service.name == "dns" && listen.IsInUse(err) {
				sockets, err = listen.Open(c.dnsBesideResolver(), service.protocols)
			}
			if failure, ok := errors.AsType[*listen.Error](err); ok {
				return &ListenError{service.name, failure}
			}
			s.Sockets[service.name] = sockets
		}
	}
	if c.QUIC == nil {
		s.Sockets["quic"] = s.Sockets["https"]
	}

	// The layout needs the ports that were really opened. They differ from the configured ones if those were 0 or had to move.
	c.HTTP = s.Sockets["http"].Address
	c.HTTPS = s.Sockets["https"].Address
	c.DNS = s.Sockets["dns"].Address
	c.STUN = s.Sockets["stun"].Address
	if c.QUIC != nil {
		c.QUIC = &s.Sockets["quic"].Address
	}
	s.Layout = c.Layout()
	return nil
}

// Layout returns where visitors reach a server that listens as configured.
func (c Config) Layout() site.Layout {
	layout := site.Layout{
		Domain: c.Domain, Hosts: c.Hosts, Addresses: c.PublicIPs, DNSPort: c.DNS.Port, STUNPort: c.STUN.Port,
		HTTPSPort: cmp.Or(c.PublicHTTPSPort, c.HTTPS.Port),
	}
	if !c.HTTP.Off() {
		layout.HTTPPort = cmp.Or(c.PublicHTTPPort, c.HTTP.Port)
	}
	layout.QUICPort = layout.HTTPSPort
	if c.QUIC != nil {
		layout.QUICPort = c.QUIC.Port
	}
	return layout
}

func (s *Server) limiter(name string, policy ratelimit.Policy) *ratelimit.Limiter {
	if !s.config.RateLimits {
		return nil
	}
	limiter := ratelimit.New(policy)
	s.metrics.Refusals(name, limiter.Refused)
	return limiter
}

func (s *Server) tools() site.Tools {
	c := s.config
	resolver := cmp.Or(c.Resolver, net.DefaultResolver)
	tools := site.Tools{
		Dialer:       guard.New(c.Classifier, resolver, c.PublicIPs),
		Blocklists:   blocklist.New(c.Blocklists, resolver),
		Resolvers:    c.PublicResolvers,
		ProxyChecker: c.ProxyChecker,
		Limits:       site.NewToolLimits(s.sharedLimiter),
		Slots:        s.budget(site.MaxOutgoing, share.Quarter),
		Uploads:      s.budget(site.MaxUploads, share.Quarter),
	}
	tools.Dialer.Moving = s.Addresses
	if s.node != nil {
		tools.JudgePages = cluster.JudgePages{Node: s.node}
	}
	return tools
}

func (s *Server) labEndpoint() evidence.LabEndpoint {
	layout := s.Layout
	endpoint := evidence.LabEndpoint{
		Domain:        string(layout.Domain),
		Addresses:     append([]netip.Addr{}, layout.OfferedAddresses()...),
		TreatAsPublic: append([]netip.Prefix{}, s.config.Classifier.TreatedAsPublic()...),
		HTTPPort:      layout.HTTPPort,
		HTTPSPort:     layout.HTTPSPort,
		DNSPort:       layout.DNSPort,
		STUNPort:      layout.STUNPort,
	}
	if layout.LacksZone() {
		endpoint.Host = layout.MainHost()
		endpoint.IPv4Name = layout.IPv4Name()
	}
	return endpoint
}

func (s *Server) prepareDNSAndSTUN(labLogs *labrelay.Logs) {
	c := s.config
	answered := dnsserver.Zone{Domain: c.Domain, Addresses: c.PublicIPs}
	if s.Layout.QUICPort == s.Layout.HTTPSPort {
		answered.HTTP3Port = s.Layout.QUICPort
	}
	if s.acme != nil {
		answered.Issuer = s.acme.CAA()
	}
	dns := dnsserver.New(answered, s.visits, c.RateLimits, c.Log)
	dns.Lab = labLogs
	dns.Connections = s.gate("dns_tcp", s.limits.DNS)
	if s.node != nil {
		// Every node answers the ACME challenges of the others, even if it orders no certificate itself.
		dns.Challenges = cluster.Challenges{Node: s.node}
	} else if s.acme != nil {
		dns.Challenges = s.acme.Challenges
	}
	stun := &stunserver.Server{Visits: s.visits, Lab: labLogs, Limiter: s.replyLimiter("stun", stunserver.Limit), Losses: s.limits.losses}
	if s.node != nil {
		dns.Shared, stun.Shared = s.node, s.node
	}
	s.metrics.Refusals("dns", dns.Limited)
	s.prepareUDP("dns", dns.Handle)
	s.prepareUDP("stun", s.besideTracker(stun.Handle))
	for _, listener := range s.Sockets["dns"].TCP {
		s.loops = append(s.loops, func() error { return dns.ServeTCP(listener) })
	}
}

func (s *Server) prepareUDP(service string, handle datagram.Handler) {
	handle = s.counting(service, handle)
	for _, socket := range s.Sockets[service].UDP {
		s.loops = append(s.loops, func() error { return datagram.Serve(socket, handle, s.config.Log) })
	}
}

func (s *Server) prepareWeb(handler http.Handler) error {
	handler = s.answeringChallenges(handler)
	handler = s.reporting(s.capRequests(s.noticingProxies(handler)))
	s.web = httptap.NewServer(handler, s.config.Timeouts, s.config.Proxies, s.limits.tcp)
	gates := quictap.Gates{Proven: s.limits.quic, Unproven: s.gate("quic_handshakes", gate.Caps{All: s.limits.Handshakes})}
	for _, listener := range s.Sockets["http"].TCP {
		s.loops = append(s.loops, func() error { return s.web.Serve(listener, nil) })
	}
	for _, listener := range s.Sockets["https"].TCP {
		s.loops = append(s.loops, func() error { return s.web.Serve(listener, s.webCertificate) })
	}
	for _, socket := range s.Sockets["quic"].UDP {
		server, err := quictap.NewServer(socket, handler, s.quicCertificate, gates)
		if err != nil {
			return err
		}
		s.quic = append(s.quic, server)
		s.loops = append(s.loops, server.Serve)
	}
	return nil
}

// Run answers until ctx ends or a listener fails, and then closes the server.
func (s *Server) Run(ctx context.Context) error {
	stopStore := s.runStore()
	defer stopStore()
	group, ctx := errgroup.WithContext(ctx)
	for _, loop := range s.loops {
		group.Go(loop)
	}
	s.keepDataCurrent(ctx, group)
	s.keepCertificateCurrent(ctx, group)
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	var draining sync.WaitGroup
	for _, server := range s.quic {
		draining.Go(func() { server.Drain(grace) })
	}
	s.web.Shutdown(grace)
	draining.Wait()
	s.closeSockets()
	if err := errors.Join(group.Wait(), s.Data.Close()); err != nil {
		return fmt.Errorf("stopped serving: %w", err)
	}
	return nil
}

func (s *Server) closeSockets() {
	for _, server := range s.quic {
		_ = server.Close()
	}
	s.metrics.Close()
	for _, sockets := range s.Sockets {
		sockets.Close()
	}
}
