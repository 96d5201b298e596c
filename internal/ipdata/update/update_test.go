package update

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/ipdata/source"
)

var visitor = netip.MustParseAddr("198.51.100.7")

func named(name, url string) source.Source {
	s := source.Defaults()[slices.Index(source.Names(), name)]
	s.URL = url
	return s
}

func networks(t *testing.T, asn uint32) []byte {
	path := filepath.Join(t.TempDir(), "asn.mmdb")
	ipdatatest.Write(t, path, "ASN", map[string]mmdbtype.Map{"198.51.100.0/24": ipdatatest.Network(asn, "Example")})
	content, err := os.ReadFile(path)
	expect.NoError(t, err)
	return content
}

func packed(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

func sends[T string | []byte](content T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(content)) }
}

// raw sends bytes as the whole response, and hangs up.
func raw(response string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(c, response)
			_ = c.Close()
		}
	}
}

// mirror is a server on loopback whose answer can be changed.
func mirror(t *testing.T) (url string, answer func(http.HandlerFunc)) {
	var handler atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.HandlerFunc)(w, r) }))
	t.Cleanup(server.Close)
	return server.URL, func(h http.HandlerFunc) { handler.Store(h) }
}

// inProcess stands in for the network where a test runs on a fake clock.
type inProcess func(*http.Request) (status int, body []byte)

func (f inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := f(r)
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(body))}, r.Context().Err()
}

func open(t *testing.T, u Updater) *ipdata.Data {
	classifier, err := ipaddr.NewClassifier([]netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")})
	expect.NoError(t, err)
	data, problems := ipdata.Open(string(u.Dir), classifier)
	expect.Equal(t, "problems", problems, nil)
	t.Cleanup(func() { expect.NoError(t, data.Close()) })
	return data
}

func mustUpdate(t *testing.T, u Updater, s source.Source) bool {
	t.Helper()
	changed, err := u.Update(t.Context(), s)
	expect.NoError(t, err)
	return changed
}

func contents(t *testing.T, u Updater) map[string]string {
	entries, err := os.ReadDir(u.Dir.Path(source.Folder))
	expect.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(u.Dir.Path(source.Folder + "/" + entry.Name()))
		expect.NoError(t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

const metadata = `[{"asn":64500,"metadata":{"category":"isp"},"stats":null},{"asn":64501,"metadata":{"category":null}}]`

func TestABadDownloadLeavesTheLastGoodFile(t *testing.T) {
	db, exits := networks(t, 64500), strings.Repeat("198.51.100.7\n", 500)
	flipped, badTree := packed(db), slices.Clone(db)
	flipped[len(flipped)-6] ^= 1
	copy(badTree, bytes.Repeat([]byte{0xff}, 12))
	good := map[string][]byte{
		"dbip-asn":    packed(db),
		"tor":         []byte(exits),
		"as-metadata": []byte(metadata),
		"vpn-ipv6":    []byte("2001:db8::/32\n"),
	}
	for _, c := range []struct {
		name, source string
		answer       http.HandlerFunc
		says         string
	}{
		{"404", "tor", http.NotFound, "404 Not Found"},
		{"empty", "tor", sends(""), "is empty"},
		{"only comments", "tor", sends("# nothing\n"), "no entries"},
		{"a portal's page", "tor", sends("\n<!DOCTYPE html><p>Sign in"), "web page"},
		{"an error as text", "tor", sends("rate limit exceeded\n"), "line 1: the first column"},
		{"cut short of its length", "tor", raw("HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + exits), "broke off"},
		{"cut within its first bytes", "tor", raw("HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n198.51.100.7\n"), "broke off"},
		{"cut with no length", "tor", raw("HTTP/1.0 200 OK\r\n\r\n" + exits + "198.51.100.1"), "broke off"},
		{"cut before it was published", "tor", sends(exits[:130]), "has shrunk"},
		{"half the internet", "tor", sends(exits + "198.51.100.0/2"), "too wide"},
		{"a continent's IPv6", "vpn-ipv6", sends("198.0.0.0/8\n2a00::/12\n"), "2a00::/12, which is too wide"},
		{"the other family", "vpn-ipv6", sends(exits), "no IPv6 address"},
		{"an older edition", "tor", raw("HTTP/1.0 200 OK\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\n" + exits), "from 2024-01-01"},
		{"too large once unpacked", "tor", sends(packed(bytes.Repeat([]byte(exits), 700))), "larger than 4 MB"},
		{
			"redirects for ever",
			"tor",
			func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.String(), http.StatusFound) },
			"too many redirects",
		},
		{"half a gzip", "dbip-asn", sends(packed(db)[:100]), "broke off"},
		{"a flipped bit", "dbip-asn", sends(flipped), "checksum"},
		{"half a database", "dbip-asn", sends(packed(db[:len(db)/2])), "not usable"},
		{"a damaged tree", "dbip-asn", sends(packed(badTree)), "not usable"},
		{"half a JSON list", "as-metadata", sends(metadata[:len(metadata)-1]), "broke off"},
		{"another JSON document", "as-metadata", sends(`{"message":"Not Found"}`), "not a JSON list"},
		{"another JSON layout", "as-metadata", sends(`[{"asn":64500,"type":"isp"}]`), "has a category"},
	} {
		t.Run(c.name, func(t *testing.T) {
			url, answer := mirror(t)
			u, s := Updater{Dir: datadir.Dir(t.TempDir())}, named(c.source, url+"/file?key=hunter2")
			answer(sends(good[c.source]))
			mustUpdate(t, u, s)
			before := contents(t, u)
			answer(c.answer)
			_, err := u.Update(t.Context(), s)
			expect.Error(t, err, c.says)
			expect.Lacks(t, "error", fmt.Sprint(err), "hunter2")
			expect.Equal(t, "folder", contents(t, u), before)
			expect.Equal(t, "in use", open(t, u).Files(), []string{c.source})
		})
	}
}

func TestEachFormatAnswers(t *testing.T) {
	url, answer := mirror(t)
	u := Updater{Dir: datadir.Dir(t.TempDir())}
	expect.NoError(t, u.Dir.Write(source.Folder+"/tor.txt", []byte("mine"), 0o644))
	for name, content := range map[string]string{
		"dbip-asn": string(networks(t, 64500)), "as-metadata": metadata, "vpn-asn": "AS64500 # Example, Inc.\n", "tor": "198.51.100.8\n",
		"icloud-relay": "198.51.100.0/27,GB,GB-EN,London,\n2001:db8::/64,US,US-TX,\"Dallas\",\n",
	} {
		answer(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Last-Modified", "Thu, 02 Jan 2020 03:04:05 GMT")
			sends(content)(w, r)
		})
		mustUpdate(t, u, named(name, url))
	}
	var got []string
	for _, l := range open(t, u).Intel(visitor).Listings {
		got = append(got, fmt.Sprint(l.Kind, " ", l.Answer, " in ", l.Source.Name))
		expect.Equal(t, "date", l.Source.Date, "2020-01-02")
		expect.Equal(t, "stale, though just fetched", l.Stale, true)
	}
	expect.Equal(t, "listings", got, []string{
		"vpn listed in X4BNet VPN networks", "tor unlisted in Tor Project exit list",
		"isp listed in ipverse AS metadata", "hosting unlisted in ipverse AS metadata", "relay listed in iCloud Private Relay ranges",
	})
	expect.Equal(t, "a file that is not ours", contents(t, u)["tor.txt"], "mine")
	_, err := u.Update(t.Context(), named("dbip-city", url))
	expect.Error(t, err, "not usable")
}

func TestJanuaryFallsBackToDecember(t *testing.T) {
	published := map[string][]byte{"/1999-12": packed(networks(t, 64512))}
	january := packed(networks(t, 64501))
	synctest.Test(t, func(t *testing.T) { // whose clock starts on 1 January 2000
		var asked []string
		u := Updater{Dir: datadir.Dir(t.TempDir()), Transport: inProcess(func(r *http.Request) (int, []byte) {
			asked = append(asked, r.URL.Path)
			if published[r.URL.Path] == nil {
				return http.StatusNotFound, nil
			}
			return http.StatusOK, published[r.URL.Path]
		})}
		s := named("dbip-asn", "http://mirror.example/{month}")
		expect.Equal(t, "changed", mustUpdate(t, u, s), true)
		expect.Equal(t, "December's", open(t, u).Lookup(visitor).Network.ASN, 64512)
		expect.Equal(t, "changed again", mustUpdate(t, u, s), false)
		published["/2000-01"] = january
		mustUpdate(t, u, s)
		expect.Equal(t, "changed with January's here", mustUpdate(t, u, s), false)
		expect.Equal(t, "January's", open(t, u).Lookup(visitor).Network.ASN, 64501)
		expect.Equal(t, "asked", asked, []string{"/2000-01", "/1999-12", "/2000-01", "/2000-01"})
	})
	expect.Equal(t, "from the 31st", editions("{month}", time.Date(2026, 3, 31, 0, 0, 0, 0, time.UTC)),
		[]string{"2026-03", "2026-02", "2026-01", "2025-12"})
}

func TestASpoiltNewMonth(t *testing.T) {
	many := map[string]mmdbtype.Map{}
	for n := range 256 {
		many[fmt.Sprintf("198.51.100.%d/32", n)] = ipdatatest.Network(64512, fmt.Sprint("Example network number ", n))
	}
	path := filepath.Join(t.TempDir(), "asn.mmdb")
	ipdatatest.Write(t, path, "ASN", many)
	december, err := os.ReadFile(path)
	expect.NoError(t, err)
	published, tiny := map[string][]byte{"/1999-12": december, "/2000-01": december[:999]}, networks(t, 64501)
	synctest.Test(t, func(t *testing.T) {
		u := Updater{
			Dir:       datadir.Dir(t.TempDir()),
			Transport: inProcess(func(r *http.Request) (int, []byte) { return http.StatusOK, published[r.URL.Path] }),
		}
		s := named("dbip-asn", "http://mirror.example/{month}")
		mustUpdate(t, u, s)
		published["/2000-01"] = tiny
		_, err := u.Update(t.Context(), s)
		expect.Error(t, err, "has shrunk")
		expect.Equal(t, "December's", open(t, u).Lookup(visitor).Network.ASN, 64512)
	})
}

func TestADamagedCopyIsFetchedAgain(t *testing.T) {
	url, answer := mirror(t)
	answer(sends(networks(t, 64500)))
	u, s := Updater{Dir: datadir.Dir(t.TempDir())}, named("dbip-asn", url+"/{month}")
	mustUpdate(t, u, s)
	expect.NoError(t, os.Truncate(s.Copies(string(u.Dir))[0].Path, 10))
	expect.Equal(t, "changed", mustUpdate(t, u, s), true)
	expect.Equal(t, "copies", len(s.Copies(string(u.Dir))), 1)
}

func TestASilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := Updater{Dir: datadir.Dir(t.TempDir()), Transport: inProcess(func(r *http.Request) (int, []byte) {
			<-r.Context().Done()
			return 0, nil
		})}
		_, err := u.Update(t.Context(), named("tor", "http://mirror.example/"))
		expect.Error(t, err, "sent nothing for 30s")
	})
}

func TestKeepBacksOffAndRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var minutes []int
		u := Updater{Dir: datadir.Dir(t.TempDir()), Transport: inProcess(func(*http.Request) (int, []byte) {
			minutes = append(minutes, int(time.Since(start).Minutes()))
			if len(minutes) <= 4 {
				return http.StatusServiceUnavailable, nil
			}
			return http.StatusOK, []byte("198.51.100.7\n")
		})}
		failures := 0
		for range 2 { // a restart does not fetch what is fresh
			ctx, cancel := context.WithTimeout(t.Context(), 80*time.Minute)
			u.Keep(ctx, []source.Source{named("tor", "http://mirror.example/"), named("vpn-asn", "")},
				func(string, error, time.Duration) { failures++ })
			cancel()
		}
		expect.Equal(t, "asked at", minutes, []int{0, 1, 3, 7, 15, 75, 135})
		expect.Equal(t, "failures", failures, 4)
	})
}

func TestFilesAreSwappedUnderReaders(t *testing.T) {
	url, answer := mirror(t)
	u, s := Updater{Dir: datadir.Dir(t.TempDir())}, named("dbip-asn", url)
	answer(sends(networks(t, 64500)))
	mustUpdate(t, u, s)
	data := open(t, u)

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 3 {
		readers.Go(func() {
			for ctx.Err() == nil {
				if network := data.Intel(visitor).Network; network.Status != evidence.Known {
					t.Errorf("during a swap: %s", network.Reason)
					return
				}
			}
		})
	}
	for asn := uint32(64501); asn <= 64510; asn++ {
		answer(sends(networks(t, asn)))
		mustUpdate(t, u, s)
		loaded, problems := data.Reload()
		expect.Equal(t, "problems", problems, nil)
		expect.Equal(t, "loaded", loaded, []string{"dbip-asn"})
		expect.Equal(t, "ASN", data.Lookup(visitor).Network.ASN, asn)
	}
}
