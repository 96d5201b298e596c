package site

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/server/routing"
)

// paddingLength fills a packet of 1,500 bytes even if a proxy's TLS sends the start in a small record of its own.
const paddingLength = 3000

// sendPadding answers the large-packet check. No request can change the length, and the text is random so that a
// proxy cannot compress it to less than a packet.
func sendPadding(w http.ResponseWriter, r *http.Request) error {
	if overQUIC(r) {
		return problem.New(http.StatusBadRequest, "This route needs TCP, because QUIC keeps to packets that get through.")
	}
	random := make([]byte, base64.StdEncoding.DecodedLen(paddingLength))
	rand.Read(random)
	// A connection left open would show a later test the path as it is now.
	w.Header().Set("Connection", "close")
	routing.Send(w, http.StatusOK, "text/plain; charset=utf-8", base64.StdEncoding.AppendEncode(nil, random))
	return nil
}
