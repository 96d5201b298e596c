// Package guard is the one way in which the server connects to a place that a visitor
// chose. It resolves a name once, checks every address, and dials what it checked.
package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/tools/userinput"
)

const (
	// MaxInFlight bounds the look-ups and connections under way, for all visitors together.
	MaxInFlight = 256
	// MaxBytes is the most that is read from one connection.
	MaxBytes = 64 << 10
	// maxLife ends a connection whose user has set no earlier deadline.
	maxLife        = 15 * time.Second
	resolveTimeout = 3 * time.Second
)

// RefusedPorts belong to services that are no proxies, and might act on a request meant for one.
func RefusedPorts() []uint16 {
	return []uint16{
		7, 9, 19, 20, 21, 22, 23, 25, 53, 110, 111, 119, 135, 137, 138, 139, 143, 179, 389, 445, 465, 515, 587, 636, 993, 995,
		1433, 1521, 1883, 2049, 2375, 2376, 2379, 3306, 3389, 5060, 5432, 5672, 5900, 6379, 6667, 9100, 9200, 11211, 27017,
	}
}

// Refusal is a place that will not be connected to, or a name that leads nowhere. Its text is for the visitor.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// The failures that are the server's, and may pass.
var (
	ErrBusy     = errors.New("the server is running as many checks as it may")
	ErrResolver = errors.New("the server's resolver gave no answer for that name")
)

// Dialer is safe for concurrent use.
type Dialer struct {
	// Moving, if set, returns further addresses of the server, which may change. Set it before the first use.
	Moving func() []netip.Addr

	classifier ipaddr.Classifier
	resolver   *net.Resolver
	own        []netip.Addr
	slots      chan struct{}
}

// New returns a dialer. The server's own addresses are those given and those of its interfaces.
func New(classifier ipaddr.Classifier, resolver *net.Resolver, own []netip.Addr) *Dialer {
	return &Dialer{classifier: classifier, resolver: resolver, own: own, slots: make(chan struct{}, MaxInFlight)}
}

// Own reads the interfaces each time, as their addresses change.
func (d *Dialer) Own() ([]netip.Addr, error) {
	own := slices.Clone(d.own)
	if d.Moving != nil {
		own = append(own, d.Moving()...)
	}
	assigned, err := net.InterfaceAddrs()
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, ipaddr.Normal(prefix.Addr()))
		}
	}
	return own, err
}

// embedded returns the IPv4 addresses to which a translator or tunnel might take an IPv6
// one. A network may choose its own NAT64 prefix, so a /96 that looks like one counts too.
func embedded(addr netip.Addr) (certain, possible netip.Addr) {
	b := addr.As16()
	last := netip.AddrFrom4([4]byte(b[12:]))
	scope, middle := (ipaddr.Classifier{}).Scope(addr), string(b[8:12])
	switch {
	case addr.Is4():
	case scope == "6to4":
		certain = netip.AddrFrom4([4]byte(b[2:6]))
	case scope == "teredo":
		certain = netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	case scope == "nat64", middle[1:] == "\x00\x5e\xfe": // the second is ISATAP
		certain = last
	case middle == "\x00\x00\x00\x00":
		possible = last
	}
	return certain, possible
}

// Check returns a Refusal unless an address is ordinary, public and someone else's.
func (d *Dialer) Check(addr netip.Addr) error {
	own, err := d.Own()
	if err != nil {
		return fmt.Errorf("list the server's own addresses: %w", err)
	}
	addr = ipaddr.Normal(addr)
	certain, possible := embedded(addr)
	internal := []ipaddr.Scope{ipaddr.Loopback, "private", "shared", "link-local"}
	scope := d.classifier.Scope(addr)
	switch {
	case certain.IsValid() && d.Check(certain) != nil:
		return refuse("%s stands for %s, which is not an ordinary public address", addr, certain)
	case possible.IsValid() && (slices.Contains(internal, d.classifier.Scope(possible)) || slices.Contains(own, possible)):
		return refuse("%s may be translated to %s, which is not an ordinary public address", addr, possible)
	case scope != ipaddr.Public:
		return refuse("%s is not an ordinary public address (%s)", addr, scope)
	case slices.Contains(own, addr):
		return refuse("%s is this server's own address", addr)
	}
	return nil
}

// acquire never waits, so that a flood cannot queue up behind it.
func (d *Dialer) acquire() (release func(), err error) {
	select {
	case d.slots <- struct{}{}:
		return sync.OnceFunc(func() { <-d.slots }), nil
	default:
		return nil, ErrBusy
	}
}

// localEndings are those of names that mean something only inside a network.
var localEndings = []string{"localhost", "local", "localdomain", "internal", "lan", "home", "arpa", "onion"}

// LookUp returns a name's addresses, IPv4 first, without checking them. If only the look-up of A or of AAAA fails, it names that.
func (d *Dialer) LookUp(ctx context.Context, name string) (addresses []netip.Addr, failedTypes []string, err error) {
	if dot := strings.LastIndex(name, "."); dot < 0 || slices.Contains(localEndings, name[dot+1:]) {
		return nil, nil, refuse("%q is no IP address, and no name on the public internet", name)
	}
	release, err := d.acquire()
	if err != nil {
		return nil, nil, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	var found [2][]netip.Addr
	var failures [2]error
	var group sync.WaitGroup
	for i, family := range []string{"ip4", "ip6"} {
		group.Go(func() { found[i], failures[i] = d.resolver.LookupNetIP(ctx, family, name+".") }) // The dot keeps search domains out.
	}
	group.Wait()
	for i, recordType := range []string{"A", "AAAA"} {
		failure, isOfDNS := errors.AsType[*net.DNSError](failures[i])
		if isOfDNS && !failure.IsNotFound {
			failedTypes = append(failedTypes, recordType)
		}
	}
	addresses = slices.Concat(found[0], found[1])
	if len(addresses) == 0 && len(failedTypes) > 0 {
		return nil, nil, ErrResolver // Go's own text names the resolver.
	}
	if len(addresses) == 0 {
		return nil, nil, refuse("the name %s has no address", name)
	}
	for i, addr := range addresses {
		addresses[i] = ipaddr.Normal(addr)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), failedTypes, nil
}

// Target is a place that has been checked. Only this package can make one.
type Target struct {
	address netip.AddrPort
}

// Address is where Dial will connect.
func (t Target) Address() netip.AddrPort { return t.address }

// Resolve checks a place that data will be sent to.
func (d *Dialer) Resolve(ctx context.Context, host userinput.Host, port uint16) (_ Target, err error) {
	if slices.Contains(RefusedPorts(), port) {
		return Target{}, refuse("port %d belongs to another kind of service, and this server does not connect to it", port)
	}
	addresses := []netip.Addr{host.Addr}
	if host.Name != "" {
		addresses, _, err = d.LookUp(ctx, host.Name)
		if err != nil {
			return Target{}, err
		}
	}
	for _, addr := range addresses {
		err := d.Check(addr)
		if _, refused := errors.AsType[Refusal](err); refused && host.Name != "" {
			return Target{}, refuse("%s has an address that is not an ordinary public one, or is this server's own", host.Name)
		} else if err != nil {
			return Target{}, err
		}
	}
	return Target{address: netip.AddrPortFrom(ipaddr.Normal(addresses[0]), port)}, nil
}

// Knock connects and hangs up. Nothing is sent, so every port is allowed.
func (d *Dialer) Knock(ctx context.Context, address netip.AddrPort) error {
	if err := d.Check(address.Addr()); err != nil {
		return err
	}
	conn, err := d.Dial(ctx, Target{address: address})
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// Dial opens a TCP connection that is bounded in time and bytes.
func (d *Dialer) Dial(ctx context.Context, target Target) (net.Conn, error) {
	if !target.address.IsValid() {
		return nil, errors.New("the target was not checked")
	}
	release, err := d.acquire()
	if err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{Timeout: maxLife}).DialTCP(ctx, "tcp", netip.AddrPort{}, target.address)
	if err != nil {
		release()
		return nil, err
	}
	expiry := time.AfterFunc(maxLife, func() { _ = conn.Close(); release() })
	return &bounded{conn, io.LimitReader(conn, MaxBytes), func() { expiry.Stop(); release() }}, nil
}

type bounded struct {
	net.Conn
	reader  io.Reader
	release func()
}

func (b *bounded) Read(p []byte) (int, error) { return b.reader.Read(p) }

func (b *bounded) Close() error {
	b.release()
	return b.Conn.Close()
}

// Outcome is how an attempt to connect ended.
type Outcome int

// The outcomes. Failed is the server's own doing, and says nothing of the other side.
const (
	Failed Outcome = iota
	Connected
	Rejected    // with a reset
	Silent      // until the time was up
	Unreachable // by a router's or a firewall's word
)

// OutcomeOf reads an error of Dial or Knock.
func OutcomeOf(err error) Outcome {
	const windowsRefused, windowsNoNetwork, windowsNoHost = 10061, 10051, 10065
	errno, _ := errors.AsType[syscall.Errno](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case err == nil, errno == syscall.ECONNRESET: // a reset after the handshake
		return Connected
	case errno == syscall.ECONNREFUSED, errno == windowsRefused:
		return Rejected
	case timeout != nil && timeout.Timeout():
		return Silent
	case slices.Contains([]syscall.Errno{syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EACCES, windowsNoNetwork, windowsNoHost}, errno):
		return Unreachable
	}
	return Failed
}
