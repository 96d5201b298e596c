package fphttp

import (
	"slices"
	"testing"

	"dyetrace/fingerprint"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

// However an opening is cut into reads, it gives what parsing it whole does.
func FuzzOpening(f *testing.F) {
	for _, c := range wiretest.TCPCaptures(f) {
		if c.H2 != nil {
			f.Add([]byte(c.H2.Hex), uint8(7))
		}
	}
	f.Fuzz(func(t *testing.T, sent []byte, size uint8) {
		recorded := &recordingConn{}
		conn := http2Conn{recorded: recorded}
		for part := range slices.Chunk(sent, 1+int(size)) {
			if conn.recorded != nil {
				conn.record(part)
			}
		}
		whole, err := fingerprint.ParseHTTP2(sent)
		if err == nil && len(sent) < longestOpening {
			expect.Equal(t, "the fingerprint", recorded.http2.Load().Akamai(), whole.Akamai())
		}
	})
}
