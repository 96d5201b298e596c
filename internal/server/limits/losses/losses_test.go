package losses

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
)

func TestALossCountsForItsVersionAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log Log
		since := func(at time.Time) []bool { return []bool{log.Since(4, at), log.Since(6, at)} }
		began := time.Now()
		expect.Equal(t, "at first", since(began), []bool{false, false})
		log.Note(netip.MustParseAddr("2001:db8::1"))
		expect.Equal(t, "after a loss", since(began), []bool{false, true})
		time.Sleep(time.Second)
		expect.Equal(t, "for a later visit", since(time.Now()), []bool{false, false})
		log.Note(netip.Addr{})
		expect.Equal(t, "after a proxy's loss", since(time.Now()), []bool{true, true})
	})
}
