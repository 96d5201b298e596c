// Package evidence defines observations as plain data, in the shape that the API
// gives them. It records what was seen and leaves every judgement to package rules.
//
// Fields may be added within a Schema; none is removed or changes its meaning.
package evidence

import "dyetrace/internal/fingerprint/clienthello"

// Schema is the version of the documents in this package.
const Schema = 1

// Availability says whether a section could be filled, and if not, why.
type Availability struct {
	Status Status `json:"status"`
	Code   Code   `json:"reason_code,omitempty"`
	Reason string `json:"reason,omitempty"` // for people; programs use Code
}

// Status is the state of a section.
type Status string

// A measured section is Observed or Unavailable. One that is looked up in IP data
// is Known or Unknown.
const (
	Observed    Status = "observed"
	Unavailable Status = "unavailable"
	Known       Status = "known"
	Unknown     Status = "unknown"
)

// Code is the vocabulary of reasons for an empty section.
type Code string

// Every reason for an empty section.
const (
	NotUsed     Code = "not_used"     // the connection does not speak that protocol
	Unsupported Code = "unsupported"  // the server's system cannot measure it
	NotCaptured Code = "not_captured" // it happened, and the server did not keep it
	BehindProxy Code = "behind_proxy" // it would describe the proxy in front of the server
	Malformed   Code = "malformed"    // it was kept and could not be read
	NoDatabase  Code = "no_database"  // the server has no data of that kind
	NotListed   Code = "not_listed"   // the data has nothing on the address
	NotPublic   Code = "not_public"   // special-purpose addresses are not looked up
)

// Missing is the availability of a measurement that was not made.
func Missing(code Code, reason string) Availability {
	return Availability{Status: Unavailable, Code: code, Reason: reason}
}

var observed = Availability{Status: Observed}

// Fingerprint is a canonical string with its SHA-256.
type Fingerprint struct {
	Format    string `json:"format"`
	Canonical string `json:"canonical"`
	Hash      string `json:"hash"`
}

// Named is a protocol number with its registered name, "GREASE" or "unknown".
type Named struct {
	ID   uint16 `json:"id"`
	Name string `json:"name"`
}

// IsGREASE reports whether a TLS number is one of those that clients draw by chance.
func (n Named) IsGREASE() bool { return clienthello.IsGREASE(n.ID) }

// each maps a list. The result is never nil, so that JSON shows [] and not null.
func each[In, Out any](list []In, convert func(In) Out) []Out {
	out := make([]Out, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

func listOf[T any](list []T) []T { return append([]T{}, list...) }

// ProtocolNotUsed is the availability of a protocol that a connection does not speak.
func ProtocolNotUsed(protocol string) Availability {
	return Missing(NotUsed, "This connection does not use "+protocol+".")
}
