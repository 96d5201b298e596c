package dnsserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
)

// A cookie (RFC 7873) is the client's part, followed by the server's part if the client has one. Our part has the
// layout of RFC 9018: a version, three reserved bytes, a time and a signature.
const (
	clientCookieLen    = 8
	leastServerCookie  = 8
	mostServerCookie   = 32
	serverCookieLen    = 16
	cookieTimeAt       = clientCookieLen + 4
	cookieSignatureLen = 8

	// These bound the age of a cookie (RFC 9018, section 4.3).
	cookieLife      = time.Hour
	cookieClockSkew = 5 * time.Minute
)

// exchangeCookies adds a new cookie to the response if the request has one. It reports whether the request sent back a
// cookie that this site gave to the same address, which proves that the address is not forged.
func (s *Server) exchangeCookies(request, response *dns.Msg, source netip.Addr) (proven, wellFormed bool) {
	sent, hasCookie := cookieOf(request)
	if !hasCookie {
		return false, true
	}
	serverPart := len(sent) - clientCookieLen
	if serverPart != 0 && (serverPart < leastServerCookie || serverPart > mostServerCookie) {
		return false, false
	}
	secret := s.visits.SiteSecret()
	if secret == "" {
		return false, true
	}
	now := time.Now()
	fresh := signCookie(secret, sent[:clientCookieLen], now, source)
	options := response.IsEdns0()
	options.Option = append(options.Option, &dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: hex.EncodeToString(fresh)})
	if serverPart != serverCookieLen {
		return false, true
	}
	issued := time.Unix(int64(binary.BigEndian.Uint32(sent[cookieTimeAt:])), 0)
	isCurrent := now.Sub(issued) <= cookieLife && issued.Sub(now) <= cookieClockSkew
	return isCurrent && hmac.Equal(sent, signCookie(secret, sent[:clientCookieLen], issued, source)), true
}

func cookieOf(request *dns.Msg) (cookie []byte, found bool) {
	options := request.IsEdns0()
	if options == nil {
		return nil, false
	}
	for _, option := range options.Option {
		sent, isCookie := option.(*dns.EDNS0_COOKIE)
		if isCookie {
			cookie, _ = hex.DecodeString(sent.Cookie) // miekg/dns has just encoded it
			return cookie, true
		}
	}
	return nil, false
}

// signCookie returns a whole cookie.
func signCookie(secret string, clientPart []byte, issued time.Time, source netip.Addr) []byte {
	const version = 1
	cookie := slices.Concat(clientPart, []byte{version, 0, 0, 0})
	cookie = binary.BigEndian.AppendUint32(cookie, uint32(issued.Unix()))
	signature := hmac.New(sha256.New, []byte(secret))
	signature.Write([]byte("DNS cookie "))
	signature.Write(cookie)
	signature.Write(source.AsSlice())
	return append(cookie, signature.Sum(nil)[:cookieSignatureLen]...)
}
