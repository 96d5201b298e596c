package evidence

import (
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/h2"
)

// Hashes are a connection's best-known fingerprints, without the names of its fields. Those names would stay in memory
// for as long as the connection is open, and add an eighth to what it costs.
type Hashes struct {
	JA3, JA3Hash, JA4, JA4Raw string
	Akamai, AkamaiHash        string // empty without HTTP/2
}

// HashesOf is nil for a hello that cannot be read. The summary may be nil.
func HashesOf(message []byte, summary *h2.Summary) *Hashes {
	hello, err := clienthello.Parse(message)
	if err != nil {
		return nil
	}
	h := &Hashes{JA3: hello.JA3()}
	h.JA3Hash = clienthello.MD5(h.JA3)
	h.JA4, h.JA4Raw = hello.JA4(clienthello.OverTCP)
	if summary != nil {
		h.Akamai = summary.Akamai()
		h.AkamaiHash = clienthello.MD5(h.Akamai)
	}
	return h
}
