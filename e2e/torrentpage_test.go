//go:build linux

package e2e

import (
	"net/url"
	"regexp"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

const rememberHome = `localStorage.setItem("dyetrace.baseline", JSON.stringify({version: 1, saved_at: new Date(), resolvers: [],
	addresses: [{address: "198.51.100.7", version: 4, network: {status: "known", asn: 64500}}]}));
	dispatchEvent(new Event("storage"))`

// forgetVisits makes the server seem to have dropped every visit, as it does after ten minutes.
const forgetVisits = `{
	const realFetch = fetch;
	window.fetch = (url, options) => realFetch(String(url).replace(/visits\/\w+$/, "visits/gone"), options);
}`

var magnetLink = regexp.MustCompile(`magnet:\?xt=urn:btih:[0-9a-f]{40}&dn=dyetrace-test(&tr=[\w%.-]+%2Fannounce)+`)

// openTorrentPage loads the page afresh, and returns the link that it offers.
func (v watchVisitor) openTorrentPage() (magnet string) {
	v.t.Helper()
	summary := v.do(step{Open: v.url + "/tools/torrent"}).Sections["summary"]
	expect.Equal(v.t, "tone before any announce", summary.Tone, "unknown")
	expect.Contains(v.t, "summary", summary.Text, "Not tested", "Waiting for your torrent client")
	return magnetLink.FindString(summary.Text)
}

// As it comes, qBittorrent announces from every link that the device has. Only its settings or a kill switch stop that.
func TestTorrentPage(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	v := watchVisitor{site: s, t: t, do: s.converse(t, launch{Browser: "chromium", URL: s.url, Phone: true})}
	expect.Contains(t, "the report", v.do(step{}).Sections["summary"].Text, "Hidden", "Test a torrent client")

	magnet := v.openTorrentPage()
	waiting := v.do(step{OnPhone: "waiting", Audit: "waiting"})
	expect.Contains(t, "the first screen", waiting.FirstScreen, "Open in my client", "Copy")
	expect.Contains(t, "what is not tested", waiting.Text, "does not test DHT", "dyetrace monitor")
	client := qBittorrent.open(t, s, magnet, torrentSettings{})
	v.await("summary", "Possibly exposed", "Trackers see "+home4+" (Example Broadband)", "Tie your torrent client to your VPN")
	v.do(step{Script: rememberHome})
	v.await("summary", "Exposed", "Trackers see your own address, "+home4, "Tools › Options › Advanced", "“Network interface”")
	v.await("announces", home4, home6, vpn4, vpn6, "UDP", "HTTPS", "qBittorrent/", "port 6881")
	expect.Contains(t, "the first screen", v.do(step{OnPhone: "exposed", Audit: "exposed"}).FirstScreen, "Exposed", home4, "What to do")
	client.Kill()

	magnet = v.openTorrentPage()
	qBittorrent.open(t, s, magnet, toTunnel)
	v.await("summary", "see only your VPN", vpn4, vpn6, "Nothing, for now")
	expect.Equal(t, "tone", v.do(step{OnPhone: "hidden", Audit: "hidden"}).Sections["summary"].Tone, "consistent")

	const markup = "<img src=x><marquee>hello"
	s.run(t, "", "curl", "-s", "-A", markup, announceURL(t, magnet)+"&ip="+url.QueryEscape(markup))
	v.await("announces", markup)
	v.await("summary", "Possibly exposed", "the name “"+markup+"”")
	expect.Equal(t, "elements made of a client's text", len(v.do(step{}).ForeignElements), 0)

	v.do(step{Script: forgetVisits})
	v.await("summary", "Possibly exposed", "The link has run out")
	v.openTorrentPage()
	v.do(step{Script: forgetVisits})
	v.await("summary", "Not tested", "The link ran out", "Test again with a new link")
}

// announceURL returns the least that a client could send to a link's first tracker.
func announceURL(t *testing.T, magnet string) string {
	link, err := url.Parse(magnet)
	expect.NoError(t, err)
	hash := link.Query().Get("xt")[len("urn:btih:"):]
	return link.Query().Get("tr") + "?info_hash=" + regexp.MustCompile(`..`).ReplaceAllString(hash, "%$0")
}
