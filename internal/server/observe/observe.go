// Package observe carries what a listener saw to the handler of a request. The
// listeners themselves are the packages beneath it.
package observe

import (
	"context"
	"net/http"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/wire"
)

// Request is a listener's view of one request.
type Request struct {
	// Encrypted reports whether the request came over TLS or QUIC. http.Request's
	// own TLS field is no guide, since a tap decrypts before net/http reads.
	Encrypted bool
	// Connection does the parsing, so routes that show no fingerprint do not pay for it.
	Connection func() evidence.Connection
	// Hashes is a cheaper way to get only the hashes of Connection. It may be nil, and it may return nil.
	Hashes func() *evidence.Hashes
	Opening
}

// Opening is how the visitor's connection began, byte for byte. A part that the server did not see is nil.
type Opening struct {
	SYN   []byte // from the start of its IP header
	Hello []byte // the ClientHello message
}

// HealthPath is the one route that needs no visitor, so a proxy may ask for it in its own name.
const HealthPath = "/healthz"

// LabLog is where listeners note the probes of lab runs.
type LabLog interface {
	// Add reports whether the token is a lab's, and whether the arrival was kept.
	Add(token string, arrival evidence.Arrival) (known, kept bool)
}

// SharedStore is a store of visits that other nodes read. A probe is answered only once it has been stored.
// Otherwise its sender could read the report from another node before the probe is in it.
type SharedStore interface {
	// Settle calls done once all that was noted is stored, or cannot be. Under overload it never does.
	Settle(done func(error)) (taken bool)
	// Wait is Settle for a caller that may block.
	Wait() error
	// Err is not nil while the store is out of reach.
	Err() error
}

// TapHeader is wire.TapField as net/http spells it.
var TapHeader = http.CanonicalHeaderKey(wire.TapField)

type requestKey struct{}

// Attach returns r with its observation, and without the headers that no handler may see.
func Attach(r *http.Request, observed Request) *http.Request {
	delete(r.Header, TapHeader)
	for _, name := range wire.SecretHeaders {
		delete(r.Header, name)
	}
	return r.WithContext(context.WithValue(r.Context(), requestKey{}, observed))
}

// From returns the observation of a request that came through one of our listeners.
func From(r *http.Request) Request {
	return r.Context().Value(requestKey{}).(Request)
}

// RefuseOversized answers a request whose header list is beyond wire.MaxHeaderBytes.
func RefuseOversized(w http.ResponseWriter) {
	problem.New(http.StatusRequestHeaderFieldsTooLarge, "The request's headers are larger than %d KiB.", wire.MaxHeaderBytes>>10).Write(w)
}
