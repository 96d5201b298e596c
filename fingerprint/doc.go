// Package fingerprint parses how a client opens a connection, and gives the fingerprints that follow from it.
//
// It reads a TLS ClientHello, the start of an HTTP/2 connection, and a TCP SYN. It works on bytes alone, so they may come from a
// socket or from a capture. Package [dyetrace/fingerprint/fphttp] collects them for an [net/http.Server].
//
// A parsed value shares no memory with its input. It is safe for concurrent use, as long as nobody changes its fields.
//
// A fingerprint shows which software a client is likely to be. Any client can copy another's, so it proves nothing about who is asking.
package fingerprint

import "dyetrace/internal/fingerprint/wire"

// ErrIncomplete means that the input is valid so far, and that more bytes are needed. Test for it with [errors.Is].
var ErrIncomplete = wire.ErrIncomplete

// Connection is what one connection showed. A part that was not seen is nil.
type Connection struct {
	ClientHello *ClientHello
	HTTP2       *HTTP2
	SYN         *SYN
}
