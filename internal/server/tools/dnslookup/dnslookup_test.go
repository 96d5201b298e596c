package dnslookup

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/dnstest"
	"dyetrace/internal/server/tools/userinput"
)

const everything = `all.example. A 198.51.100.7
all.example. AAAA 2001:db8::7
all.example. MX 10 mail.example.
all.example. TXT "one" "two"
all.example. NS ns.example.
all.example. SOA ns.example. root.example. 1 2 3 4 5
all.example. CAA 0 issue "ca.example"
all.example. SRV 1 2 443 web.example.
all.example. HTTPS 1 . alpn="h3"
mail.example. MX 100 c.example.
mail.example. MX 5 a.example.
mail.example. MX 20 b.example.
text.example. TXT "B\195\188cher \255 \226\128\174 \\195"
alias.example. CNAME all.example.
7.100.51.198.in-addr.arpa. PTR all.example.
`

func TestAnswersSideBySide(t *testing.T) {
	long := strings.Repeat(fmt.Sprintf("%q ", strings.Repeat("x", 250)), 8)
	shared := everything + "long.example. TXT " + long + "\n"
	first := dnstest.Serve(t,
		shared+"same.example. 60 MX 1 A.example.\nsame.example. MX 2 b.example.\nsplit.example. A 198.51.100.1\nsplit.example. "+
			"A 198.51.100.2\nnew.example. A 198.51.100.1\nflaky.example. A 198.51.100.1",
		dnstest.Options{})
	second := dnstest.Serve(
		t,
		shared+"same.example. MX 2 b.example.\nsame.example. 5 MX 1 a.example.\nsplit.example. A 198.51.100.1",
		dnstest.Options{Change: func(response *dns.Msg) {
			if response.Question[0].Name == "flaky.example." {
				response.Rcode = dns.RcodeServerFailure
			}
		}},
	)
	for question, want := range map[string]string{
		"all.example A":       "found 198.51.100.7 | found 198.51.100.7",
		"all.example aaaa":    "found 2001:db8::7",
		"all.example MX":      "found 10 mail.example.",
		"all.example TXT":     `found "one" "two"`,
		"mail.example MX":     "found 5 a.example. 20 b.example. 100 c.example.",
		"text.example TXT":    `found "Bücher \255 \226\128\174 \\195"`,
		"all.example NS":      "found ns.example.",
		"all.example SOA":     "found ns.example. root.example. 1 2 3 4 5",
		"all.example CAA":     `found 0 issue "ca.example"`,
		"all.example SRV":     "found 1 2 443 web.example.",
		"all.example HTTPS":   `found 1 . alpn="h3"`,
		"alias.example CNAME": "found all.example.", "198.51.100.7 all": "found all.example.",
		"alias.example MX": "no_data all.example.", "all.example PTR": "no_data | no_data", "none.example A": "nxdomain | nxdomain",
		"servfail.example A": "failed The resolver answered SERVFAIL.", "silent.example A": "failed No answer came in time.",
		"long.example TXT": "found tcp " + strings.TrimSpace(long),
		"same.example MX":  "found 1 A.example. 2 b.example. | found 1 a.example. 2 b.example.",
		"split.example A":  "differs found 198.51.100.1 198.51.100.2! | found 198.51.100.1",
		"new.example A":    "differs found 198.51.100.1! | nxdomain",
		"flaky.example A":  "found 198.51.100.1 | failed",
	} {
		t.Run(question, func(t *testing.T) {
			t.Parallel()
			name, kind, _ := strings.Cut(question, " ")
			host, _ := userinput.ParseHost(name)
			types, err := ParseTypes(kind, host)
			expect.NoError(t, err)
			q := Ask(t.Context(), []netip.AddrPort{first.Address, second.Address}, host, types).Questions[0]
			got := ""
			if q.Differs {
				got = "differs "
			}
			for _, answer := range q.Answers {
				got += answer.Status + " " + strings.TrimPrefix(answer.Transport, "udp") + " " + answer.Reason
				for _, record := range answer.Records {
					got += " " + record.Value
					if record.Differs {
						got += "!"
					}
				}
				got += " | "
			}
			got = strings.Join(strings.Fields(got), " ")
			if !strings.HasPrefix(got, want) {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestWhatIsNoProofOfAbsence(t *testing.T) {
	ns, _ := dns.NewRR("example. NS ns.example.")
	soa, _ := dns.NewRR("example. SOA ns.example. root.example. 1 2 3 4 5")
	for what, c := range map[string]struct {
		change func(*dns.Msg)
		want   string
	}{
		"a bare answer":          {func(*dns.Msg) {}, NoData},
		"NS before SOA":          {func(m *dns.Msg) { m.RecursionAvailable, m.Ns = false, []dns.RR{ns, soa} }, NoData},
		"NXDOMAIN with NS":       {func(m *dns.Msg) { m.RecursionAvailable, m.Rcode, m.Ns = false, dns.RcodeNameError, []dns.RR{ns} }, NXDomain},
		"a referral":             {func(m *dns.Msg) { m.Ns = []dns.RR{ns} }, Failed},
		"no recursion":           {func(m *dns.Msg) { m.RecursionAvailable = false }, Failed},
		"the query, sent back":   {func(m *dns.Msg) { m.Response = false }, Failed},
		"another type's answer":  {func(m *dns.Msg) { m.Question[0].Qtype = dns.TypeMX }, Failed},
		"no question, and empty": {func(m *dns.Msg) { m.Question = nil }, Failed},
	} {
		resolver := dnstest.Serve(t, everything, dnstest.Options{Change: c.change})
		expect.Equal(t, what, askOne(t.Context(), resolver.Address, "all.example", dns.TypePTR).Status, c.want)
	}
}

func FuzzAnswer(f *testing.F) {
	seed := new(dns.Msg)
	for line := range strings.Lines(everything) {
		record, err := dns.NewRR(line)
		expect.NoError(f, err)
		seed.Answer = append(seed.Answer, record)
	}
	packet, err := seed.Pack()
	expect.NoError(f, err)
	f.Add(packet, dns.TypeMX)
	f.Fuzz(func(t *testing.T, packet []byte, kind uint16) {
		var response dns.Msg
		if response.Unpack(packet) != nil {
			return
		}
		q := DNSQuestion{Answers: make([]DNSAnswer, 2)}
		for i := range q.Answers {
			q.Answers[i].read(&response, kind)
		}
		q.compare()
		if q.Differs {
			t.Errorf("%x differs from itself", packet)
		}
	})
}
