package stunserver

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pion/stun/v3"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/visit"
)

var client = netip.MustParseAddrPort("192.0.2.1:32853")

func ask(s *Server, from netip.AddrPort, packet []byte) (reply []byte) {
	s.Handle(packet, from, func(sent []byte) { reply = sent })
	return reply
}

func errorCode(t *testing.T, reply []byte) stun.ErrorCode {
	var message stun.Message
	var code stun.ErrorCodeAttribute
	expect.NoError(t, stun.Decode(reply, &message))
	expect.NoError(t, code.GetFrom(&message))
	return code.Code
}

// The transaction id, the addresses and their encodings are those of RFC 5769.
const header = "2112a442 b7e7a701bc34d686fa87dfae"

func TestBinding(t *testing.T) {
	for from, want := range map[string]string{
		"192.0.2.1:32853": "0101 000c" + header + "0020 0008 0001 a147 e112a643",
		"[2001:db8:1234:5678:11:2233:4455:6677]:32853": "0101 0018" + header + "0020 0014 0002 a147 0113a9faa5d3f179bc25f4b5bed2b9d9",
	} {
		expect.Equal(t, from, ask(&Server{}, netip.MustParseAddrPort(from), wiretest.Bytes(t, "0001 0000"+header)), wiretest.Bytes(t, want))
	}
	changeRequest := wiretest.Bytes(t, "0001 0008"+header+"0003 0004 00000006")
	expect.Equal(t, "another source is asked for", errorCode(t, ask(&Server{}, client, changeRequest)), stun.CodeUnknownAttribute)
}

func TestOnlyUnknownRequiredAttributesAreRefused(t *testing.T) {
	const success = "0101 000c" + header + "0020 0008 0001 a147 e112a643"
	const refusal = "0111 0010" + header + "0009 0004 00000414 000a 0002 0777 0000"
	for attributes, want := range map[string]string{
		"001e 0000 001d 0000": success, "001c 0000 0020 0000": success, "8777 0001 61ffffff": success,
		"0008 0000 0777 0000": success, "0777 0000 0008 0000": refusal, "0777 0000 0777 0000": refusal,
	} {
		expect.Equal(t, attributes, ask(&Server{}, client, wiretest.Bytes(t, "0001 0008"+header+attributes)), wiretest.Bytes(t, want))
	}
}

func TestWhatIsNoRequestGetsNoReply(t *testing.T) {
	for _, packet := range []string{
		"", "0001 0000 2112a442", "0101 0000" + header, "0011 0000" + header, "c001 0000" + header, "0004 0000" + header,
		"0001 0008" + header, "0001 0008" + header + "8028 0004 00000000",
	} {
		expect.Equal(t, packet, ask(&Server{}, client, wiretest.Bytes(t, packet)), nil)
	}
}

func TestATokenIsRecordedEvenInAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := visit.NewStore(visit.DefaultBudget)
		s, ticket := &Server{Visits: store, Limiter: proof.NewLimiter(nil, Limit), Losses: new(losses.Log)}, store.Create()
		allocate := func(token string) []byte {
			return stun.MustBuild(stun.TransactionID, stun.NewType(stun.MethodAllocate, stun.ClassRequest), stun.NewUsername(token),
				stun.Fingerprint).Raw
		}
		expect.Equal(t, "code", errorCode(t, ask(s, client, allocate("never-issued"))), stun.CodeUnauthorized)
		expect.Equal(t, "a loss before the flood", s.Losses.Since(4, time.Now()), false)
		replies := 1
		for range 1000 {
			if ask(s, client, allocate("never-issued")) != nil {
				replies++
			}
		}
		expect.Equal(t, "a loss in it", s.Losses.Since(4, time.Now()), true)
		before, _ := store.Get(ticket.ID)
		expect.Equal(t, "replies, sources", []int{replies, len(before.STUN)}, []int{Limit.Burst, 0})

		expect.Equal(t, "reply", ask(s, client, allocate(ticket.STUNToken)), nil)
		after, _ := store.Get(ticket.ID)
		expect.Equal(t, "source", after.STUN[0].Address, client.Addr())
	})
}

func FuzzHandle(f *testing.F) {
	f.Add(wiretest.Bytes(f, "0001 0000"+header))
	f.Add(wiretest.Bytes(f, "0003 0008"+header+"0006 0004 61626364"))
	s := &Server{Visits: visit.NewStore(visit.DefaultBudget)}
	f.Fuzz(func(t *testing.T, packet []byte) {
		if reply := ask(s, client, packet); len(reply) > len(packet)+24 {
			t.Fatalf("a reply of %d bytes to %d", len(reply), len(packet))
		}
	})
}
