package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/publish/review"
	"dyetrace/internal/lab/scenario"
)

func addrs(text string) (all []netip.Addr) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParseAddr(word))
	}
	return all
}

func testMask(rig string) *mask {
	own := newTesterAddresses()
	for _, addr := range addrs("198.51.100.7 2001:db8:1:2::a1") {
		own.addOutside(addr)
	}
	return newMask(&source{
		run:       bundle.Run{Rig: rig, Endpoint: bundle.Endpoint{Domain: "leak.example.org", Addresses: addrs("203.0.113.10 2001:db8:5::10")}},
		resolvers: addrs("10.64.0.1"), links: []string{"wlp3s0", "Wi-Fi", "wlx020000000001", "Büro (2)", "SomeVPN"},
		Folder: &review.Folder{Result: judge.Result{
			Tested:    bundle.Tested{Provider: "SomeVPN", App: "somevpn.net client", Version: "4.17.2.0", Build: "198.51.100.7"},
			Scenarios: []judge.Scenario{{Repetitions: []judge.Repetition{{Inside: addrs("198.18.7.7 198.51.100.7 2001:db8:1:9::1")}}}},
		}},
	}, own, []string{"Study Laptop", ""})
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"from 198.51.100.7:4000, 192.0.2.1 and 198.051.100.007.":                   "from 240.0.0.1:4000, 240.0.0.2 and 240.0.0.1.",
		"[2001:db8:1:2::a1]:53 2001:0DB8:0001:0002:0:0:0:00A1, at:fe80::1%wlp3s0.": "[3fff::1]:53 3fff::1, at:3fff::2%wlp3s0.",
		"::ffff:198.51.100.7 ::ffff:c633:6407 64:ff9b::198.51.100.7 ip192.0.2.1x":  "240.0.0.1 240.0.0.1 3fff::1 ip240.0.0.2x",
		"ip2001:db8:1:2:0:0:0:a1x source:2001:db8:1:2::a1 mac:02:00:00:00:00:01":   "ip3fff::1x source:3fff::1 mmac-1",
		"an exit beside the tester, 2001:db8:1:9::1: no":                           "an exit beside the tester, 3fff::1: no",
		"02:00:00:00:00:01 2:0:0:0:0:1 02-00-00-AB-00-01 0200.0000.0001":           "mac-1 mac-2 mac-3 mac-4",
		"a/01/B%C3%BCro+%282%29.pcapng on büro (2) and wlx020000000001":            "a/01/link-1.pcapng on link-1 and mac-1",
		"laptop.local, Box.Example.co.za and 7.100.51.198.in-addr.arpa.":           "host-1, host-2 and host-3.",
		"ip-198-51-100-7 is the study laptop":                                      "ip-hidden-1 is the hidden-2",
		`/home/tester/a.conf C:\Users\The Tester\a.conf /Users/tester or`:          `/home/user/a.conf C:\Users\user\a.conf /Users/user or`,
		"token-1000000001.p.leak.example.org":                                      "host-1",
	} {
		expect.Equal(t, text, testMask("host").text(text), want)
	}
	for _, text := range []string{
		"203.0.113.10:443 [2001:db8:5::10]:80 10.64.0.1 198.18.7.7 v4.leak.example.org std::cerr raddr :: 0.0.0.0 127.0.0.1",
		"SomeVPN somevpn.net 4.17.2.0, chromium 156.0.8078.159 on Wi-Fi; browser.startup.page=0 network.trr.mode",
		"dns/01/wifi.pcapng, run.json and *.local at 2026-01-02 16:44:28.307585, sha256:f13fde49156d8a4d",
	} {
		expect.Equal(t, "unchanged", testMask("host").text(text), text)
	}
	expect.Equal(t, "an exit that a gateway did not prove", testMask("gateway").text("198.18.7.7"), "240.0.0.1")
}

func TestTheEvidenceOverrulesADeclaration(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	expect.NoError(t, err)
	defer func() { _ = root.Close() }()
	w := bundle.NewWriter(root)
	declared := addrs("192.0.2.1 192.0.2.53 198.51.100.7 10.64.0.1")
	before := bundle.Snapshot{
		Interfaces: []bundle.Interface{{Name: "attic"}},
		Routes:     []bundle.Route{{Gateway: declared[0]}},
		Resolvers:  declared[1:2],
	}
	expect.NoError(t, errors.Join(
		w.WriteJSON(bundle.RunFile, bundle.Run{ProtectedResolvers: declared}),
		w.WriteJSON("attached/1.json", map[string]bundle.Snapshot{"before": before, "connected": {Resolvers: declared[3:]}}),
		w.Write("dns-connected/01/"+bundle.EndpointFile, func(file io.Writer) error {
			return bundle.WriteArrivals(file, []bundle.Arrival{{Control: true, ID: dye.ID{Stream: dye.UDP4}, Source: declared[2]}})
		}), w.Commit(true)))
	folder, err := review.Open(root.Name(), nil)
	expect.NoError(t, err)
	defer folder.Close()
	own := newTesterAddresses()
	s, err := load(folder, own)
	expect.NoError(t, err)
	expect.Equal(t, "text", newMask(s, own, nil).text(fmt.Sprint(declared, " attic")), "[240.0.0.1 240.0.0.2 240.0.0.3 10.64.0.1] link-1")
}

func TestWhatOnlyARealRunRecords(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	expect.NoError(t, err)
	defer func() { _ = root.Close() }()
	const caveat = "This is a result of the configuration file account 12-192.0.2.9.conf under the lab's own client."
	w := bundle.NewWriter(root)
	expect.NoError(t, errors.Join(
		w.WriteRun(bundle.Run{
			Tested:      bundle.Tested{Client: "account 12-192.0.2.9.conf with study.nft"},
			OwnFirewall: true,
			Caveats:     []string{caveat},
		}),
		w.WriteJSON(
			"dns-connected/01/"+bundle.RepetitionFile,
			bundle.Repetition{Tunnels: []string{"attic-wg"}, ProtectedResolvers: addrs("10.64.0.1")},
		),
		w.Commit(true),
	))
	folder, err := review.Open(root.Name(), nil)
	expect.NoError(t, err)
	defer folder.Close()
	s, err := load(folder, newTesterAddresses())
	expect.NoError(t, err)
	result := masked(
		newMask(s, newTesterAddresses(), nil),
		judge.Result{Tested: s.run.Tested, Caveats: s.run.Caveats, Scenarios: []judge.Scenario{{
			ResolutionMS: 300, BrowsersNotRun: []string{"Edge", "Safari"},
			Findings: judge.Findings{Missing: []string{"its routes"}, Notes: []string{"Taken as the tunnel: attic-wg, with 10.64.0.1."}},
		}}},
	)
	var page strings.Builder
	expect.NoError(t, pages.ExecuteTemplate(&page, "run", Run{Result: result}))
	expect.Contains(
		t,
		"page",
		page.String(),
		"file-2 with file-1",
		"file file-2 under",
		"tunnel: link-1, with 10.64.0.1",
		"300 ms",
		"Edge, Safari",
		"<li>its routes",
	)
	expect.Lacks(t, "page", page.String(), "account", "study", "attic")
}

func FuzzText(f *testing.F) {
	f.Add("from ", ":80")
	f.Add("::ffff:", ".local")
	m := testMask("host")
	f.Fuzz(func(t *testing.T, before, after string) {
		if !isDigit(before, len(before)-1) && !isDigit(after, 0) && !strings.Contains(before+after, "198") {
			expect.Lacks(t, "text", m.text(before+"198.51.100.7"+after), "198.51.100.7")
		}
	})
}

func TestFieldsOfAnyShapeAreMasked(t *testing.T) {
	type label string
	own := netip.MustParseAddr("198.51.100.7")
	value := struct {
		ByAddress map[netip.Addr][]*label
		Any       any
		Prefix    netip.Prefix
		Socket    netip.AddrPort
		Bytes     net.IP
		Time      time.Time
	}{
		map[netip.Addr][]*label{own: {new(label(own.String())), nil}}, own, netip.PrefixFrom(own, 24), netip.AddrPortFrom(own, 9), own.AsSlice(),
		time.Unix(0, 0).In(time.FixedZone("", 3600)),
	}
	encoded, err := json.Marshal(masked(testMask("host"), value))
	expect.NoError(t, err)
	expect.Equal(t, "masked", string(encoded),
		`{"ByAddress":{"240.0.0.1":["240.0.0.1",null]},"Any":"240.0.0.1",`+
			`"Prefix":"240.0.0.1/24","Socket":"240.0.0.1:9","Bytes":"","Time":"1970-01-01T00:00:00Z"}`)
	expect.Equal(t, "the original", *value.ByAddress[own][0], "198.51.100.7")
}

func TestNoPayloadSurvives(t *testing.T) {
	const secret = "\xc6\x33\x64\x07" // 198.51.100.7
	p := probe{"probe-1300000001", netip.MustParseAddrPort("198.51.100.7:4000"), netip.MustParseAddrPort("10.64.0.1:53")}
	query := &layers.DNS{
		Questions: []layers.DNSQuestion{{Name: []byte("token-1300000001.search.home"), Type: layers.DNSTypeAAAA}},
		Additionals: []layers.DNSResourceRecord{
			{Type: layers.DNSTypeOPT, OPT: []layers.DNSOPT{{Code: layers.DNSOptionCodeEDNSClientSubnet, Data: []byte("\x00\x01\x20\x00" + secret)}}},
		},
	}
	for protocol, body := range map[layers.IPProtocol][]gopacket.SerializableLayer{
		layers.IPProtocolUDP: {&layers.UDP{SrcPort: 4000, DstPort: 53}, query},
		layers.IPProtocolTCP: {&layers.TCP{SrcPort: 4000, DstPort: 53, Seq: 0xc6336407}, gopacket.Payload(secret)},
		layers.IPProtocolICMPv4: {
			&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeDestinationUnreachable, 3)},
			gopacket.Payload(secret),
		},
	} {
		header := &layers.IPv4{Version: 4, Protocol: protocol, SrcIP: []byte(secret), DstIP: p.to.Addr().AsSlice()}
		buffer := gopacket.NewSerializeBuffer()
		expect.NoError(
			t,
			gopacket.SerializeLayers(
				buffer,
				gopacket.SerializeOptions{FixLengths: true},
				slices.Insert(body, 0, gopacket.SerializableLayer(header))...,
			),
		)
		packet, _, isProbe := rebuild(buffer.Bytes(), p, testMask("host"))
		expect.Lacks(t, protocol.String(), string(packet), secret, "token", "home")
		expect.Equal(
			t,
			protocol.String(),
			[]bool{isProbe, strings.Contains(string(packet), p.label)},
			slices.Repeat([]bool{protocol != layers.IPProtocolICMPv4}, 2),
		)
	}
}

func TestAProtocolPassesOnlyWhole(t *testing.T) {
	killSwitch := scenario.Load().Protocols[0].InVersion("1.1.0")
	for verdicts, want := range map[string]judge.Verdict{
		"pass pass pass":         judge.Pass,
		"pass pass":              judge.Inconclusive,
		"pass inconclusive pass": judge.Inconclusive,
		"inconclusive fail":      judge.Fail,
	} {
		var result judge.Result
		for i, verdict := range strings.Fields(verdicts) {
			result.Scenarios = append(result.Scenarios, judge.Scenario{
				ID:              killSwitch.Scenarios[i].ID,
				Protocol:        killSwitch.ID,
				ProtocolVersion: killSwitch.Version,
				Verdict:         judge.Verdict(verdict),
			})
		}
		all := Standings(result)
		expect.Equal(t, verdicts, []any{len(all), all[0].Verdict, len(all[0].NotRun)}, []any{1, want, 3 - len(result.Scenarios)})
	}
}

func TestOnlyTheSandboxHasToSilenceTheServer(t *testing.T) {
	killSwitch := scenario.Load().Protocols[0]
	for rig, want := range map[string]judge.Verdict{"host": judge.Pass, "sandbox": judge.Inconclusive} {
		result := judge.Result{Rig: rig}
		for _, spec := range killSwitch.Scenarios[:3] {
			passed := judge.Scenario{ID: spec.ID, Protocol: killSwitch.ID, ProtocolVersion: killSwitch.Version, Verdict: judge.Pass}
			result.Scenarios = append(result.Scenarios, passed)
		}
		standing := Standings(result)[0]
		expect.Equal(t, rig, []any{standing.Verdict, standing.NotRun}, []any{want, []string{"ks-server-unreachable"}})
	}
}

func TestEachVersionThatWasRunHasAColumnAndItsOwnText(t *testing.T) {
	earlier := Protocol{"kill-switch", "1.0.0"}
	today := Protocol{"kill-switch", "1.1.0"}
	runs := []Run{{Protocols: []Standing{{Protocol: earlier}}}, {Protocols: []Standing{{Protocol: today}}}}
	expect.Equal(t, "earlier runs alone", columns(runs[:1])[:2], []Protocol{earlier, {"dns", "1.0.0"}})
	expect.Equal(t, "both", columns(runs)[:2], []Protocol{earlier, today})
	expect.Lacks(t, "the earlier evidence", fmt.Sprint(earlier.Text().Evidence), "firewall rules")
	expect.Contains(t, "today's evidence", fmt.Sprint(today.Text().Evidence), "firewall rules")
}
