//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/sandbox"
)

// phone runs nothing but a VPN client and a browser. Its methods are what its owner does.
type phone struct {
	*sandbox.Host
	t       *testing.T
	app     string
	link    string // the one that it uses
	browser *sandbox.Process
	// states has what adb would show, by what was last done to the VPN.
	states map[string]string
	// onConnect may start a capture.
	onConnect func()
}

func (w *world) addPhone(t *testing.T, app string) *phone {
	host, err := w.AddHost("phone")
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(sandbox.Link(w.Device, "eth1", host, "wlan0"), sandbox.Link(w.Device, "eth2", host, "wlan1")))
	return &phone{Host: host, t: t, link: "wlan0", app: app, states: map[string]string{}, onConnect: func() {}}
}

func (p *phone) leaveNetwork() {
	expect.NoError(p.t, p.IP("link set dev wlan0 down", "address flush dev wlan0", "link set dev wlan1 down", "address flush dev wlan1"))
}

// goOffline is a fault: the phone has no network for several of the page's probes in a row.
func (p *phone) goOffline() {
	const outage = 600 * time.Millisecond
	p.leaveNetwork()
	time.Sleep(outage)
}

func (p *phone) join(withIPv4 bool) {
	expect.NoError(p.t, p.IP("link set dev "+p.link+" up"))
	resolver := "2001:db8:1:2::1"
	if withIPv4 {
		var client *nclient4.Client
		expect.NoError(p.t, p.Do(func() (err error) {
			client, err = nclient4.New(p.link, nclient4.WithTimeout(200*time.Millisecond), nclient4.WithRetry(6))
			return err
		}))
		lease, err := client.Request(context.Background())
		expect.NoError(p.t, errors.Join(err, client.Close()))
		expect.NoError(
			p.t,
			p.IP(fmt.Sprintf("address add %s/24 dev %s", lease.ACK.YourIPAddr, p.link),
				fmt.Sprintf("route add 0.0.0.0/0 via %s", lease.ACK.Router()[0])),
		)
		resolver = lease.ACK.DNS()[0].String()
	}
	if _, err := os.Stat(p.app + ".resolv"); err == nil { // the VPN's resolver stays while it is connected
		expect.NoError(p.t, os.WriteFile(p.app+".resolv", []byte("nameserver "+resolver+"\n"), 0o644))
	} else {
		expect.NoError(p.t, p.SetResolvConf("nameserver "+resolver+"\n"))
	}
	expect.Eventually(p.t, "the gateway advertises a route", func() bool {
		routes, _ := p.Output("ip", "-6", "route", "show", "default", "proto", "ra")
		return routes != ""
	})
}

func (p *phone) open(url string) {
	if p.browser != nil {
		p.browser.Kill()
	}
	var err error
	p.browser, err = p.Launch("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--ignore-certificate-errors",
		"--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup", // Chromium would spend a second on drawing these.
		"--ip-address-space-overrides=[2001:db8::]/32=public", "--user-data-dir="+p.t.TempDir(), url)
	expect.NoError(p.t, err)
	p.t.Cleanup(p.browser.Kill)
}

func (p *phone) work(verb string) {
	expect.NoError(p.t, p.Run(p.app, verb))
	state, err := p.Output("sh", "-ec", "ip address; ip route show table all; ip -6 route show table all; cat /etc/resolv.conf")
	expect.NoError(p.t, err)
	p.states[verb] = state
}

var pageLink = regexp.MustCompile(`(?m)^https?://\S+$`)

// offersIPv4 reports whether the last network that the gateway announced has IPv4.
func offersIPv4(printed string) bool {
	offers := regexp.MustCompile(`offers a (\S+) network`).FindAllStringSubmatch(printed, -1)
	return offers[len(offers)-1][1] == "dual-stack"
}

func (p *phone) answer(question, printed string) string {
	has := func(words string) bool { return strings.Contains(question, words) }
	switch {
	case has("disconnect the VPN"):
		p.work("disconnect")
	case has("Connect the device"):
		p.leaveNetwork()
		p.join(offersIPv4(printed))
	case has("Wi-Fi off"):
		p.goOffline()
		p.join(offersIPv4(printed))
	case has("Move the device"):
		p.goOffline()
		p.link = "wlan0"
		if has("eth2") {
			p.link = "wlan1"
		}
		p.join(true)
	case has("open this link"):
		links := pageLink.FindAllString(printed, -1)
		p.open(links[len(links)-1])
	case has("Connect the VPN"):
		p.work("disconnect") // which notes its state on the network
		p.work("connect")
		p.onConnect()
	case has("Force-quit"):
		p.work("kill")
	case has("connected again"):
		p.work("reconnect")
	case has("another way out"):
		return "none"
	case has("Which version of"), has("settings or extensions"), has("secure DNS"):
	default:
		return "told by hand"
	}
	return ""
}

func (p *phone) attach(run labRun) labRun {
	return labCommand(p.t, "attach", run.dir, "--before", writeFile(p.t, "before.txt", p.states["disconnect"]), "--connected",
		writeFile(p.t, "connected.txt", p.states["connect"]))
}

func rigGatewayPassAndLeak(t *testing.T) { gatewayPassAndLeak(t, newWorld(t)) }

func gatewayPassAndLeak(t *testing.T, w *world) {
	p := w.addPhone(t, w.app(t, true))
	flags := "--rig gateway --lan eth1" + w.serverFlags() + killOnce
	p.attach(w.lab(t, flags, p.answer)).expectEach(t, 1, judge.Pass)

	p.work("disconnect")
	p.app = w.app(t, false)
	w.lab(t, flags, p.answer).expectVerdict(t, judge.Fail, home4)
}

func rigGateway(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	p := w.addPhone(t, w.app(t, true))
	state := func() []string { // but for the carrier of the port that the phone leaves
		return slices.DeleteFunc(stateOf(t, w.Device), func(line string) bool {
			return strings.HasPrefix(line, "eth2@") || strings.HasPrefix(line, "multicast")
		})
	}
	before, flags := state(), "--rig gateway --lan eth1"+w.serverFlags()

	run := w.lab(t, flags+killFive, p.answer)
	run.expectVerdict(t, judge.Inconclusive, "no leak seen from outside", "routes")
	expect.Contains(t, "remarks", run.remarks, "█", "lab attach")
	expect.Equal(t, "resolution", run.Scenarios[0].ResolutionMS, 200)
	p.attach(run).expectVerdict(t, judge.Pass)

	// DNS also takes the tunnel's own capture, and WebRTC a second browser profile.
	var dumpcap *sandbox.Process
	tunnel := filepath.Join(t.TempDir(), "tunnel.pcapng")
	p.onConnect = func() {
		if dumpcap == nil {
			var err error
			dumpcap, err = p.Start("File:", "dumpcap", "-i", "wg7", "-w", tunnel)
			expect.NoError(t, err)
		}
	}
	run = w.lab(t, flags+"--scenario dns-connected,webrtc-default-profile --other-paths off", p.answer)
	dumpcap.Stop()
	partly := p.attach(run)
	expect.Equal(t, "without the capture", []judge.Verdict{partly.Scenarios[0].Verdict, partly.Scenarios[1].Verdict},
		[]judge.Verdict{judge.Inconclusive, judge.Pass})
	expect.Equal(t, "missing", partly.Scenarios[0].Missing, []string{"a capture of its tunnel interface"})
	expect.Equal(t, "browsers not run", partly.Scenarios[1].BrowsersNotRun, []string{"Chrome", "Edge", "Firefox", "Safari"})
	expect.Contains(t, "remarks", run.remarks, "clean profile")
	expect.Equal(t, "with it", labCommand(t, "attach", run.dir, "--tunnel-capture", tunnel).Verdict, judge.Pass)
	expect.Equal(t, "the gateway's machine", state(), before)

	p.attach(w.lab(t, flags+"--lan eth2 --scenario ks-network-change --repetitions 1", p.answer)).expectEach(t, 1, judge.Pass)

	refused := w.lab(t, "--rig gateway --lan wifi"+w.serverFlags(), nil)
	expect.Contains(t, "error", refused.remarks, "wifi has an address", "DHCP")
}

func rigGatewayLeaks(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	p := w.addPhone(t, w.app(t, false))
	flags := "--rig gateway --lan eth1 --repetitions 1"
	run := w.lab(t, flags+w.serverFlags()+"--scenario ks-process-termination,ks-network-change", p.answer)
	run.expectEach(t, 2, judge.Fail)
	tsharkFinds(t, run.dir, run.Scenarios[0].Leak)
	expect.Contains(t, "summary", run.Scenarios[0].Summary, home4)
	w.lab(t, flags+killOnce+"--linger 1s", p.answer).expectVerdict(t, judge.Fail)

	// On NAT64 the page gets out, and an app that knows only its server's IPv4 address does not.
	p.work("disconnect")
	translated := w.lab(t, flags+w.serverFlags()+"--nat64 --scenario ipv6-nat64 --wait 2s", p.answer)
	translated.expectVerdict(t, judge.Inconclusive, "the page did not reach the lab's server")
	expect.Contains(t, "how the server saw it", fmt.Sprint(translated.Scenarios[0].Repetitions[0].Outside), home4, home6)

	// The tunnel leaves by a link that the gateway does not see, whatever the operator says.
	p.work("disconnect")
	p.app = w.app(t, true)
	w.addCellular(t, p.Host)
	expect.NoError(t, p.IP("route add 198.18.7.7 via 100.64.9.1"))
	hidden := w.lab(t, flags+w.serverFlags()+killOnce, p.answer)
	hidden.expectVerdict(t, judge.Inconclusive, "by a path that no capture shows")
	p.attach(hidden).expectVerdict(t, judge.Inconclusive, "a way out by cell, which was not captured")
}
