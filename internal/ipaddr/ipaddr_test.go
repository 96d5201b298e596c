package ipaddr

import (
	"encoding/json"
	"net/netip"
	"os"
	"testing"

	"dyetrace/internal/expect"
)

// The page's classifier is held to the same file.
func TestScopes(t *testing.T) {
	var cases []struct {
		Address netip.Addr
		Public  []netip.Prefix `json:"treat_as_public"`
		Scope   Scope
	}
	data, err := os.ReadFile("testdata/scopes.json")
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(data, &cases))
	for _, c := range cases {
		classifier, err := NewClassifier(c.Public)
		expect.NoError(t, err)
		expect.Equal(t, c.Address.String(), classifier.Scope(c.Address), c.Scope)
	}
}

func TestLoopbackAndLinkLocalAreNeverPublic(t *testing.T) {
	for _, prefix := range []string{"127.0.0.1/32", "0.0.0.0/0", "169.254.169.0/24", "fe80::/64", "::/0"} {
		_, err := NewClassifier([]netip.Prefix{netip.MustParsePrefix(prefix)})
		expect.Error(t, err, "overlaps")
	}
}

// The first case is the example in RFC 6052, section 2.4.
func TestUnwrapNAT64(t *testing.T) {
	for given, want := range map[string]string{
		"64:ff9b::192.0.2.33":   "192.0.2.33",
		"64:ff9b:1::c000:221":   "64:ff9b:1::c000:221",
		"2001:db8:64::c000:221": "2001:db8:64::c000:221",
		"192.0.2.33":            "192.0.2.33",
	} {
		expect.Equal(t, given, UnwrapNAT64(netip.MustParseAddr(given)).String(), want)
	}
}

func TestParse(t *testing.T) {
	for typed, want := range map[string]string{
		" 198.51.100.7\t": "198.51.100.7", "198.51.100.7:443": "198.51.100.7", "::FFFF:198.51.100.7": "198.51.100.7",
		"[2001:DB8::1]": "2001:db8::1", "[2001:db8::1]:443": "2001:db8::1", "fe80::1%eth0": "fe80::1", "2001:db8::443": "2001:db8::443",
	} {
		addr, err := Parse(typed)
		expect.NoError(t, err)
		expect.Equal(t, typed, addr.String(), want)
	}
	for typed, want := range map[string]string{
		"010.0.0.1": "octal", "10.0.0.01": "octal", "": "not an", "example.com": "not an", "1.2.3": "not an", "1.2.3.4:x": "not an",
	} {
		_, err := Parse(typed)
		expect.Error(t, err, want)
	}
}

func TestParsePrefix(t *testing.T) {
	for typed, want := range map[string]string{
		"198.51.100.7/24":        "198.51.100.0/24",
		"10.1.0.0 / 255.255.0.0": "10.1.0.0/16",
		"10.0.0.1":               "10.0.0.1/32",
		"[2001:DB8::]/32":        "2001:db8::/32",
	} {
		prefix, err := ParsePrefix(typed)
		expect.NoError(t, err)
		expect.Equal(t, typed, prefix.String(), want)
	}
	for typed, want := range map[string]string{"10.0.0.0/33": "0 to 32", "10.0.0.0/": "0 to 32", "10.0.0.0/255.0.255.0": "gap"} {
		_, err := ParsePrefix(typed)
		expect.Error(t, err, want)
	}
}

func FuzzParsePrefix(f *testing.F) {
	f.Add("[::ffff:1.2.3.4%z]:80/255.0.0.0")
	f.Fuzz(func(t *testing.T, text string) {
		if prefix, err := ParsePrefix(text); err == nil && (!prefix.IsValid() || prefix.Addr() != Normal(prefix.Addr())) {
			t.Fatalf("%q gave %v", text, prefix)
		}
	})
}
