package site

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/http"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
)

// The routes of tls.peet.ws and tls.browserleaks.com, under their names and in their shapes.

// PeetHashes is the part that /api/clean and /api/all share.
type PeetHashes struct {
	JA3     string `json:"ja3"`
	JA3Hash string `json:"ja3_hash"`
	JA4     string `json:"ja4"`
	JA4Raw  string `json:"ja4_r"`
}

// PeetClean is the answer at /api/clean.
type PeetClean struct {
	PeetHashes
	Akamai      string `json:"akamai"`
	AkamaiHash  string `json:"akamai_hash"`
	HTTPVersion string `json:"http_version"`
}

// PeetRaw is the answer at /api/raw: the ClientHello message, without the records or packets that carried it.
type PeetRaw struct {
	Hex    string `json:"raw"`
	Base64 string `json:"raw_b64"`
}

// PeetTLSOnly is the answer at /api/tls.
type PeetTLSOnly struct {
	TLS PeetTLS `json:"tls"`
}

// TLSSummary is the answer at /tls/json.
type TLSSummary struct {
	UserAgent      string `json:"user_agent"`
	JA3Hash        string `json:"ja3_hash"`
	JA3            string `json:"ja3_text"`
	JA3NHash       string `json:"ja3n_hash"`
	JA3N           string `json:"ja3n_text"`
	JA4            string `json:"ja4"`
	JA4Raw         string `json:"ja4_r"`
	JA4Original    string `json:"ja4_o"`
	JA4RawOriginal string `json:"ja4_ro"`
	AkamaiHash     string `json:"akamai_hash"`
	Akamai         string `json:"akamai_text"`
}

// handshake is a connection over TLS or QUIC, with the bytes that it began with.
type handshake struct {
	evidence.Connection
	observe.Opening
}

func describing(describe func(handshake) any) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		c := observe.From(r).Connection()
		if c.TLS.TLS == nil {
			return problem.New(http.StatusBadRequest, "This route describes a TLS handshake. %s", c.TLS.Reason)
		}
		return routing.WriteJSON(w, http.StatusOK, describe(handshake{c, observe.From(r).Opening}))
	}
}

// clean is the route that scripts ask most, so it takes the short cut where there is one.
func clean(w http.ResponseWriter, r *http.Request) error {
	if hashes := observe.From(r).Hashes; hashes != nil && hashes() != nil {
		h := hashes()
		return routing.WriteJSON(w, http.StatusOK,
			PeetClean{PeetHashes{h.JA3, h.JA3Hash, h.JA4, h.JA4Raw}, cmp.Or(h.Akamai, "-"), cmp.Or(h.AkamaiHash, "-"), peetVersion(r.Proto)})
	}
	return describing(peetClean)(w, r)
}

func akamai(c handshake, none string) (text, hash string) {
	if c.HTTP2.HTTP2 == nil {
		return none, none
	}
	return c.HTTP2.Akamai, clienthello.MD5(c.HTTP2.Akamai)
}

func peetHashes(t *evidence.TLS) PeetHashes { return PeetHashes{t.JA3, t.JA3Hash, t.JA4, t.JA4Raw} }

var peetVersions = map[string]string{"HTTP/2.0": "h2", "HTTP/3.0": "h3"}

func peetVersion(version string) string { return cmp.Or(peetVersions[version], version) }

func peetClean(c handshake) any {
	text, hash := akamai(c, "-")
	return PeetClean{peetHashes(c.TLS.TLS), text, hash, peetVersion(c.HTTP.Version)}
}

func peetRaw(c handshake) any {
	return PeetRaw{hex.EncodeToString(c.Hello), base64.StdEncoding.EncodeToString(c.Hello)}
}

func peetTLSOnly(c handshake) any { return PeetTLSOnly{peetTLS(c)} }

func tlsSummary(c handshake) any {
	t := c.TLS.TLS
	text, hash := akamai(c, "")
	return TLSSummary{c.HTTP.UserAgent, t.JA3Hash, t.JA3, t.JA3NHash, t.JA3N, t.JA4, t.JA4Raw, t.JA4Original, t.JA4RawOriginal, hash, text}
}
