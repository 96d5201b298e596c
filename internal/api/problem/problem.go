// Package problem writes HTTP errors as RFC 9457 problem documents.
package problem

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Problem is an error whose text is meant for the visitor.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Field names the input that is wrong, if one is.
	Field string `json:"field,omitempty"`
	// Message repeats Detail, on the routes that stand in for echoip's.
	Message string `json:"error,omitempty"`

	RetryAfter time.Duration `json:"-"`
}

// New returns a problem that its status code describes well enough to need no type.
func New(status int, format string, args ...any) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// TypeBusy marks a refusal that will pass within seconds, so that the client should wait and ask again.
const TypeBusy = "urn:dyetrace:problem:busy"

// Busy returns the problem of a server that is past its capacity.
func Busy() *Problem {
	busy := New(http.StatusServiceUnavailable, "The server is busy. Try again in a moment.")
	busy.Type = TypeBusy
	busy.RetryAfter = 2 * time.Second
	return busy
}

func (p *Problem) Error() string { return p.Detail }

// Write sends the problem as the whole response.
func (p *Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if p.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(p.RetryAfter.Seconds())))
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // a client that has gone cannot be told
}
