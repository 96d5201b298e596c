package site

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/server/routing"
)

// worthCompressing is the least length at which gzip can save a packet.
const worthCompressing = 1000

// quickWriters are reused because each holds most of a megabyte. A writer leaves the pool only to compress into a
// buffer, so a slow client cannot hold one.
var quickWriters = sync.Pool{New: func() any { return newGzipWriter(gzip.BestSpeed) }}

func newGzipWriter(level int) *gzip.Writer {
	writer, _ := gzip.NewWriterLevel(nil, level) // the level is a constant
	return writer
}

// compressQuickly is for an answer that is sent once.
func compressQuickly(body []byte) []byte {
	writer := quickWriters.Get().(*gzip.Writer)
	defer quickWriters.Put(writer)
	return compress(writer, body)
}

func compress(writer *gzip.Writer, body []byte) []byte {
	var packed bytes.Buffer
	writer.Reset(&packed)
	_, _ = writer.Write(body) // a buffer does not fail
	_ = writer.Close()
	return packed.Bytes()
}

// accepts reads Accept-Encoding (RFC 9110, section 12.5.3).
func accepts(r *http.Request, wanted string) bool {
	for item := range strings.SplitSeq(strings.ToLower(r.Header.Get("Accept-Encoding")), ",") {
		if coding, weight, _ := strings.Cut(item, ";"); strings.TrimSpace(coding) == wanted {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return weight == "" || err == nil && q > 0
		}
	}
	return false
}

// sendCompressed uses gzip if the client takes that, and the body is long enough.
func sendCompressed(w http.ResponseWriter, r *http.Request, status int, contentType string, body []byte) {
	w.Header().Add("Vary", "Accept-Encoding")
	if len(body) >= worthCompressing && accepts(r, "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		body = compressQuickly(body)
	}
	routing.Send(w, status, contentType, body)
}

// writeForPage sends a JSON answer on a route that the report uses. It compresses only for our own page, because a
// script that imitates a browser's headers often cannot decode gzip. It answers 304 if If-None-Match shows that
// the client has the answer already.
func (s *site) writeForPage(w http.ResponseWriter, r *http.Request, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	if r.Method != http.MethodPost {
		tag := `"` + wire.Hash(string(body))[:32] + `"`
		w.Header().Set("ETag", "W/"+tag)
		if strings.Contains(r.Header.Get("If-None-Match"), tag) {
			w.WriteHeader(http.StatusNotModified)
			return nil
		}
	}
	if r.Header.Get(pageHeader) != "" || s.isOwnOrigin(r.Header.Get("Origin")) {
		sendCompressed(w, r, http.StatusOK, "application/json", body)
	} else {
		routing.Send(w, http.StatusOK, "application/json", body)
	}
	return nil
}
