package userinput

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

func TestHosts(t *testing.T) {
	for text, want := range map[string]string{
		`"example.com",`: "example.com", "(198.51.100.7)": "198.51.100.7", "[198.51.100.7]": "198.51.100.7", "[example.com:443];": "example.com",
		`["example.com"]`: "example.com", "“[2001:db8::1]”,": "2001:db8::1", "//example.com/x": "example.com",
		" 198.51.100.7 ":      "198.51.100.7",
		"198.51.100.7:8080":   "198.51.100.7",
		"::FFFF:198.51.100.7": "198.51.100.7",
		"198.51.100.7/32":     "198.51.100.7",
		"[2001:DB8::1]:443":   "2001:db8::1", "fe80::1%eth0": "fe80::1", "https://[2001:db8::1]/a": "2001:db8::1", "１９８.５１.１００.７": "198.51.100.7",
		"HTTPS://me:secret@Example.COM:8443/a/b?c=d@e#f": "example.com", "example.com.": "example.com", "example.com/path": "example.com",
		"\u200bBücher.example\n": "xn--bcher-kva.example", "faß.example": "xn--fa-hia.example", "_sip._tcp.example.com": "_sip._tcp.example.com",
		"r3---sn-a.example.com": "r3---sn-a.example.com", "postmaster@example.com": "example.com",
	} {
		host, err := ParseHost(text)
		expect.NoError(t, err)
		expect.Equal(t, text, host.String(), want)
	}
	for text, want := range map[string]string{
		"":                                   "no address",
		"010.0.0.1":                          "octal",
		"2130706433":                         "not an IPv4",
		"0x7f.1":                             "not an IPv4",
		"127.1":                              "not an IPv4",
		"1.2.3.256":                          "not an IPv4",
		"10.0.0.0/8":                         "range",
		"10.0.0.0/255.0.0.0":                 "range",
		"10.0.0.1:80:me:hunter2":             "only a port",
		"a..b":                               "dot",
		"a b.example":                        "character",
		"<b>.example":                        "character",
		"2001:db8:::1":                       "not an IPv4",
		strings.Repeat("a", 64) + ".example": "63", strings.Repeat("abc.", 70) + "example": "253",
	} {
		_, err := ParseHost(text)
		expect.Error(t, err, want)
	}
}

func TestPorts(t *testing.T) {
	ports, err := ParsePorts("80, 443 8000 – 8003;80\n65535", 10)
	expect.NoError(t, err)
	expect.Equal(t, "ports", ports, []uint16{80, 443, 8000, 8001, 8002, 8003, 65535})
	ports, err = ParsePorts(`["22/TCP", tcp/25, my-host.example:443, [2001:db8::1]:993, 0.0.0.0:8080/tcp,]`, 10)
	expect.NoError(t, err)
	expect.Equal(t, "pasted ports", ports, []uint16{22, 25, 443, 993, 8080})
	for text, want := range map[string]string{
		"":       "no port",
		"0":      "1 to 65535",
		"65536":  "1 to 65535",
		"-1":     `"-1"`,
		"53/udp": "only TCP",
		"80:90":  `"80:90"`,
		"ssh":    `"ssh"`,
		"9-1":    "backwards",
		"1-11":   "more than 10",
	} {
		_, err := ParsePorts(text, 10)
		expect.Error(t, err, want)
	}
}

func TestReverseNames(t *testing.T) {
	for name, want := range map[string]string{
		"7.100.51.198.IN-ADDR.ARPA.":                                 "198.51.100.7",
		"100.51.198.in-addr.arpa":                                    "100.51.198.in-addr.arpa",
		"1." + strings.Repeat("0.", 23) + "8.b.d.0.1.0.0.2.ip6.arpa": "2001:db8::1",
	} {
		host, err := ParseHost(name)
		expect.NoError(t, err)
		expect.Equal(t, name, host.WithoutReverseName().String(), want)
	}
}

func TestProxies(t *testing.T) {
	for text, want := range map[string]string{
		"p.example":                             "p.example 8080 http  ",
		" 198.51.100.7:3128 ":                   "198.51.100.7 3128 http  ",
		"198.51.100.7\t3128":                    "198.51.100.7 3128 http  ",
		"2001:db8::1":                           "2001:db8::1 8080 http  ",
		"[2001:db8::1]:1:me:pw":                 "2001:db8::1 1 http me pw",
		"p.example:1080:me:p@ss:word":           "p.example 1080 http me p@ss:word",
		"socks5://p.example:1:me:a@b.c:12":      "p.example 1 socks5 me a@b.c:12",
		"me:pw@p.example:1080":                  "p.example 1080 http me pw",
		"me:123@p.example:1080":                 "p.example 1080 http me 123",
		"SOCKS5://me:p%40ss/@x@p.example:1080/": "p.example 1080 socks5 me p@ss/@x",
	} {
		p, err := ProxyForm{Host: text, Port: " 8080"}.Parse()
		expect.NoError(t, err)
		expect.Equal(t, text, fmt.Sprint(p.Host, " ", p.Port, " ", p.Type, " ", p.Username, " ", p.Password), want)
	}
	for form, field := range map[ProxyForm]string{
		{Host: "p.example"}:                       "port",
		{Host: "p.example:99999:me:hunter2"}:      "port",
		{Host: "p.example:80:hunter2"}:            "host",
		{Host: "010.0.0.1:1:me:hunter2"}:          "host",
		{Host: "socks4://me:hunter2@p.example:1"}: "type", {Host: "p.example:1", Password: "hunter2"}: "username", {Host: "me:hunter2"}: "host",
		{Host: "p.example,1,me,hunter2"}: "host", {Host: "p.example", Port: "1:me:hunter2"}: "port",
	} {
		_, err := form.Parse()
		wrong, _ := errors.AsType[*FieldError](err)
		expect.Equal(t, form.Host, wrong.Field, field)
		expect.Lacks(t, "error", err.Error(), "hunter2")
	}
}

func FuzzHost(f *testing.F) {
	f.Add("https://me@Bücher.example:1/")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ProxyForm{Host: text}.Parse()
		host, err := ParseHost(text)
		if err == nil && (host.Addr.IsValid() == (host.Name != "") || strings.ContainsAny(host.Name, " \r\n\\/:@")) {
			t.Errorf("%q gives %#v", text, host)
		}
	})
}

func FuzzPorts(f *testing.F) {
	f.Add("80, 443 8000 – 8003;65535")
	f.Fuzz(func(t *testing.T, text string) {
		if ports, err := ParsePorts(text, 10); err == nil && (len(ports) == 0 || len(ports) > 10 || slices.Contains(ports, 0)) {
			t.Errorf("%q gives %v", text, ports)
		}
	})
}
