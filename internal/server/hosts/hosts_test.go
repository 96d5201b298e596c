package hosts

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// records holds the addresses under a key such as "ip4 site.example.". The text "down" is a resolver that does not answer.
type records map[string]string

func (r records) LookupNetIP(_ context.Context, network, host string) ([]netip.Addr, error) {
	text := r[network+" "+host]
	if text == "" || text == "down" {
		return nil, &net.DNSError{IsNotFound: text == ""}
	}
	return addresses(text), nil
}

func addresses(text string) []netip.Addr { return Addresses(strings.Fields(text)) }

func finder(hosts string, known records, own string) *Finder {
	return &Finder{Hosts: strings.Fields(hosts), Resolver: known, Own: func() []netip.Addr { return addresses(own) }}
}

func TestFind(t *testing.T) {
	known := records{
		"ip4 both.example.": "9.9.9.9 8.8.8.8", "ip6 both.example.": "2620:fe::9",
		"ip4 four.example.": "8.8.8.8",
		"ip6 six.example.":  "2620:fe::9",
		"ip4 self.example.": "127.0.1.1",
		"ip4 half.example.": "8.8.8.8", "ip6 half.example.": "down",
	}
	for name, c := range map[string]struct{ hosts, own, fixed, want string }{
		"a name with both":         {hosts: "both.example", own: "1.1.1.1", want: "[{4 8.8.8.8  false} {6 2620:fe::9  false}]"},
		"an address":               {hosts: "8.8.8.8", own: "10.0.0.2 fd00::2", want: "[{4 8.8.8.8  false}]"},
		"the machine's own IPv6":   {hosts: "8.8.8.8", own: "2620:fe::9", want: "[{4 8.8.8.8  false} {6 2620:fe::9  true}]"},
		"a fixed address":          {hosts: "four.example", own: "2620:fe::9", fixed: "1.1.1.1", want: "[{4 1.1.1.1 four.example false}]"},
		"a name in /etc/hosts":     {hosts: "self.example", own: "1.1.1.1", want: "[{4 1.1.1.1  true}]"},
		"a name that may have six": {hosts: "half.example", want: "[{4 8.8.8.8  false}]"},
		"no such name":             {hosts: "none.example", want: "[]"},
		"a name for each": {
			hosts: "six.example four.example", want: "[{4 8.8.8.8 four.example false} {6 2620:fe::9 six.example false}]",
		},
	} {
		f := finder(c.hosts, known, c.own)
		f.Fixed = addresses(c.fixed)
		expect.Equal(t, name, fmt.Sprint(f.Find(t.Context())), c.want)
	}
}

func TestFindFollowsANameAndOutlastsItsResolver(t *testing.T) {
	known := records{}
	f := finder("home.example", known, "192.168.1.2")
	for _, step := range [][2]string{
		{"8.8.8.8", "[{4 8.8.8.8 home.example false}]"},
		{"down", "[{4 8.8.8.8 home.example false}]"},
		{"9.9.9.9", "[{4 9.9.9.9 home.example false}]"},
		{"", "[]"},
	} {
		known["ip4 home.example."] = step[0]
		expect.Equal(t, "after "+step[0], fmt.Sprint(f.Find(t.Context())), step[1])
	}
}
