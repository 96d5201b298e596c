package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

// Path is where clients announce over HTTP.
const Path = "/announce"

// maxDeclared bounds the work on one request. It is more than a visit keeps, so the visit notices that some are missing.
const maxDeclared = 16

// ErrLimited means that the source's network has sent too many requests.
var ErrLimited = errors.New("too many announces")

// HTTPRequest is what the tracker needs of a request to Path.
type HTTPRequest struct {
	Source    netip.Addr
	Encrypted bool
	Query     string
	UserAgent string
}

// AnswerHTTP notes an announce, and returns the bencoded answer. Its only error is ErrLimited.
func (s *Server) AnswerHTTP(in HTTPRequest) ([]byte, error) {
	r, parseErr := parseHTTP(in)
	live := parseErr == nil && s.record(r, in.Source)
	if !live && !s.Limiter.Allow(in.Source) {
		return nil, ErrLimited
	}
	if parseErr != nil {
		return failure(parseErr.Error()), nil
	}
	var storeErr error
	if live && s.Shared != nil {
		storeErr = s.Shared.Wait()
	}
	if reason := s.refusal(r, live, storeErr); reason != "" {
		return failure(reason), nil
	}
	// The empty string is a compact list of no peers. BEP 23 lets a tracker use that form whatever the client asked for.
	return fmt.Appendf(nil, "d8:completei0e10:incompletei0e8:intervali%de5:peers0:e", intervalSeconds), nil
}

func failure(reason string) []byte {
	return fmt.Appendf(nil, "d14:failure reason%d:%se", len(reason), reason)
}

// parseHTTP needs only the info hash. Whatever else is missing or malformed, the request has shown its source.
func parseHTTP(in HTTPRequest) (r request, err error) {
	query, _ := url.ParseQuery(in.Query) // it returns every pair that it can read
	hash := query.Get("info_hash")
	if len(hash) != len(r.hash) {
		return r, fmt.Errorf("info_hash must have %d bytes", len(r.hash))
	}
	copy(r.hash[:], hash)

	r.Transport = evidence.TrackerHTTP
	if in.Encrypted {
		r.Transport = evidence.TrackerHTTPS
	}
	program := clientOf(query.Get("peer_id"))
	r.Client = cmp.Or(plainText(in.UserAgent), program.name)
	r.stopsAtFirst = program.stopsAtFirst
	if port, err := strconv.ParseUint(query.Get("port"), 10, 16); err == nil {
		r.Port = uint16(port)
	}
	// BEP 3 defines ip. BEP 7 adds ipv4 and ipv6, which may have a port.
	for _, value := range slices.Concat(query["ip"], query["ipv4"], query["ipv6"]) {
		for text := range strings.SplitSeq(value, ",") {
			r.declareText(text)
		}
	}
	return r, nil
}

func (r *request) declareText(text string) {
	address, err := ipaddr.Parse(text)
	if err != nil {
		r.DeclaredName = cmp.Or(r.DeclaredName, plainText(text))
		return
	}
	r.declare(address)
	r.declare(embeddedIPv4(address))
}

func (r *request) declare(address netip.Addr) {
	isNew := address.IsValid() && !address.IsUnspecified() && !slices.Contains(r.Declared, address)
	if isNew && len(r.Declared) < maxDeclared {
		r.Declared = append(r.Declared, address)
	}
}

var (
	sixToFour = netip.MustParsePrefix("2002::/16")
	teredo    = netip.MustParsePrefix("2001::/32")
)

// embeddedIPv4 returns the IPv4 address that anyone can read out of a 6to4 address (RFC 3056, section 2) or a Teredo
// address (RFC 4380, section 4). For any other address it returns the zero value.
func embeddedIPv4(address netip.Addr) netip.Addr {
	b := address.As16()
	switch {
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case teredo.Contains(address):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return netip.Addr{}
}
