package fingerprint

import (
	"dyetrace/internal/fingerprint/h2"
)

// HTTP2 is how a client opened an HTTP/2 connection, through the headers of its first request. It keeps no header's value.
type HTTP2 struct {
	// PseudoHeaders and Headers are names, in the order sent.
	PseudoHeaders []string
	Headers       []string

	akamai string
}

// ParseHTTP2 reads what a client sent after the TLS handshake, from its preface on. Whatever follows the first request's headers
// is ignored.
func ParseHTTP2(data []byte) (*HTTP2, error) {
	var tap h2.Tap
	_, err := tap.Feed(nil, data)
	summary := tap.Summary()
	switch {
	case summary != nil:
		return &HTTP2{PseudoHeaders: summary.PseudoHeaders, Headers: summary.Headers, akamai: summary.Akamai()}, nil
	case err != nil:
		return nil, err
	}
	return nil, ErrIncomplete
}

// Akamai returns Akamai's passive fingerprint, such as "1:65536;2:0;4:6291456;6:262144|15663105|0|m,a,s,p".
func (h *HTTP2) Akamai() string { return h.akamai }
