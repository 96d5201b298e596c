package httptap

import (
	"bufio"
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	proxyproto "github.com/pires/go-proxyproto"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/observe"
)

// Proxies describes the operator's own proxies, which stand between visitors and the server. Each must name its
// visitor, either for a whole connection with the PROXY protocol or in each request's headers. Neither is believed
// from any other address.
type Proxies struct {
	From []netip.Prefix
	// Headers are the headers that these proxies add, besides X-Forwarded-For and X-Forwarded-Proto.
	Headers []string
}

func (p Proxies) hold(addr netip.Addr) bool {
	return slices.ContainsFunc(p.From, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// route is how a connection came.
type route int

const (
	direct    route = iota
	relayed         // with a PROXY header, after which every byte is the visitor's
	forwarded       // from a proxy that makes each request anew
	unnamed         // with a PROXY header that names nobody, as health checks do
)

func proxysOwn(what string) evidence.Availability {
	return evidence.Missing(evidence.BehindProxy,
		"This server stands behind a proxy, so the "+what+" that it sees is the proxy's and not yours.")
}

// buffered returns first what was read in search of a PROXY header.
type buffered struct {
	*net.TCPConn
	reader *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }

// readProxyHeaders learns the route of a connection from a proxy.
func (c *conn) readProxyHeaders(proxies Proxies) error {
	const longestVersion1 = 107
	socket := buffered{c.socket.(*net.TCPConn), bufio.NewReaderSize(c.socket, longestVersion1)}
	c.Conn, c.socket = socket, socket
	c.syn, c.synMissing = nil, proxysOwn("TCP connection")

	// A proxy that passes bytes on puts its header before that of the proxy in front of it.
	c.route = forwarded
	for c.route != unnamed && proxies.hold(c.peer.Addr()) {
		header, err := proxyproto.Read(socket.reader)
		if errors.Is(err, proxyproto.ErrNoProxyProtocol) {
			return nil
		}
		if err != nil {
			return err
		}
		c.route = unnamed
		if source, _, isTCP := header.TCPAddrs(); isTCP && header.Command.IsProxy() {
			c.route, c.peer = relayed, addrPort(source)
		}
	}
	return nil
}

// remade reports whether one of the proxies made a request anew, so that only its headers can name the visitor.
// A relayed connection may come from such a proxy further out, or from a person on that proxy's machine.
func (p Proxies) remade(c *conn, r *http.Request) bool {
	if c.route == relayed {
		return p.hold(c.peer.Addr()) && r.Header.Get("X-Forwarded-For") != ""
	}
	return c.route != direct
}

// maxHops is the most proxies in a row that X-Forwarded-For is followed through.
const maxHops = 16

// original is a forwarded request as the visitor made it, as far as that can be told.
type original struct {
	source    netip.Addr
	encrypted bool
	fields    []wire.Header
}

// restore removes the headers that the proxies added. Each proxy appends the address that it was reached from, so
// the visitor is the last address that is no proxy's. Earlier values came from the visitor or from the visitor's own
// proxy, so they are kept but never believed.
func (p Proxies) restore(fields []wire.Header) (original, error) {
	var o original
	var hops []netip.Addr
	var scheme string
	for {
		namesMore := slices.ContainsFunc(fields, func(field wire.Header) bool { return strings.EqualFold(field.Name, "X-Forwarded-For") })
		if !namesMore && len(hops) > 0 {
			break // The visitor is at an address that the proxies have too.
		}
		var hop, hopScheme string
		fields, hop = cutLast(fields, "X-Forwarded-For")
		source, err := ipaddr.Parse(hop)
		if err != nil {
			return original{}, errors.New("neither a PROXY protocol header nor an address in X-Forwarded-For")
		}
		o.source, hops = source, append(hops, source)
		// Some proxies append to this header, and some replace it.
		fields, hopScheme = cutLast(fields, "X-Forwarded-Proto")
		scheme = cmp.Or(hopScheme, scheme)
		if !p.hold(source) || len(hops) == maxHops {
			break
		}
	}
	o.encrypted = strings.EqualFold(scheme, "https")
	if !o.encrypted && !strings.EqualFold(scheme, "http") {
		return o, errors.New("no X-Forwarded-Proto that says http or https")
	}
	for _, name := range p.Headers {
		fields, _ = cutLast(fields, name)
	}
	o.fields = slices.DeleteFunc(fields, func(field wire.Header) bool {
		// Most proxies' stock set-ups add X-Real-IP.
		if strings.EqualFold(field.Name, "X-Real-IP") {
			named, _ := ipaddr.Parse(field.Value)
			return slices.Contains(hops, named)
		}
		// Connection and the pseudo-headers belong to the last hop.
		return field.Pseudo() || strings.EqualFold(field.Name, "Connection")
	})
	return o, nil
}

// cutLast removes the last value of a header. In a header that proxies append to, that is the last element of the
// last field. In any other header it is the whole last field.
func cutLast(fields []wire.Header, name string) (rest []wire.Header, value string) {
	for i, field := range slices.Backward(fields) {
		if !strings.EqualFold(field.Name, name) {
			continue
		}
		lower := strings.ToLower(name)
		isList := lower == "via" || lower == "forwarded" || strings.HasPrefix(lower, "x-forwarded-")
		if comma := strings.LastIndexByte(field.Value, ','); isList && comma >= 0 {
			fields[i].Value = strings.TrimSpace(field.Value[:comma])
			return fields, strings.TrimSpace(field.Value[comma+1:])
		}
		return slices.Delete(fields, i, i+1), strings.TrimSpace(field.Value)
	}
	return fields, ""
}

func (o original) connection(method string, fingerprints evidence.Fingerprints) evidence.Connection {
	if o.encrypted {
		fingerprints.TLS = evidence.TLSSection{Availability: proxysOwn("TLS handshake")}
	} else {
		fingerprints.TLS = evidence.TLSSection{Availability: evidence.ProtocolNotUsed("TLS")}
	}
	fingerprints.HTTP2 = evidence.HTTP2Section{Availability: proxysOwn("HTTP connection")}
	return evidence.NewConnection(netip.AddrPortFrom(o.source, 0), evidence.HiddenHTTPVersion, method, o.fields, fingerprints)
}

// serveForwarded answers a request from a proxy that gave no PROXY header for a visitor.
func (p Proxies) serveForwarded(w http.ResponseWriter, r *http.Request, c *conn, fields []wire.Header, next http.Handler) {
	o, err := p.restore(fields)
	if c.route == unnamed {
		err = errors.New("a PROXY protocol header without an address")
	}
	if err != nil && r.URL.Path != observe.HealthPath {
		problem.New(http.StatusBadGateway, "This request came from an address in --trusted-proxy with %s, "+
			"so the server cannot tell whose it is.", err).
			Write(w)
		return
	}
	r = observe.Attach(r, observe.Request{
		Encrypted:  o.encrypted,
		Connection: func() evidence.Connection { return o.connection(r.Method, c.fingerprints()) },
	})
	r.RemoteAddr = netip.AddrPortFrom(o.source, 0).String()
	next.ServeHTTP(w, r)
}
