package publish

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/judge"
)

// mask gives each address and name that is not on its allow-list a stand-in, the same
// one throughout a run. Stand-ins are numbered as they are met, so they tell nothing.
type mask struct {
	allowed  map[netip.Addr]bool
	versions map[string]bool // These version numbers look like addresses.
	domain   string          // This is the endpoint's domain.
	product  []string        // These are the words in the names of the provider and its app.
	words    []hidden        // longest first
	files    []string

	standIns map[netip.Addr]netip.Addr
	names    map[string]string
	counts   map[string]int // This counts the stand-ins of each kind.
}

// hidden is a text to replace wherever it stands as a word.
type hidden struct {
	kind, text string
	spellings  *regexp.Regexp
}

// plainLink is a name that a system gives its interfaces. Others may hold a MAC address, or a person's name.
var plainLink = regexp.MustCompile(`(?i)^(v4-)?(eth|en|wl|ww|wlan|wwan|wi-?fi|cell|lan|wan|ethernet|usb|ppp|tun|tap|utun|wg|vpn|tunnel|` +
	`ipsec|br|bridge|docker|virbr|awdl|llw|anpi|ap|gif|stf|dummy|rmnet|rmnet_data|pdp_ip|uplink|device)` +
	` ?\d{0,3}([dfopsu]\d{1,3})*$`)

func newMask(s *source, own testerAddresses, hide []string) *mask {
	m := &mask{
		allowed:  map[netip.Addr]bool{},
		versions: map[string]bool{},
		domain:   strings.ToLower(s.run.Endpoint.Domain),
		files:    s.fileNames(),
		standIns: map[netip.Addr]netip.Addr{},
		names:    map[string]string{},
		counts:   map[string]int{},
	}
	for _, addr := range slices.Concat(s.run.Endpoint.Addresses, s.resolvers, s.exits()) {
		addr = ipaddr.Normal(addr)
		m.allowed[addr] = !own.has(addr)
	}
	for _, text := range s.versions() {
		replaceAddresses(text, func(found string, addr netip.Addr) string {
			m.versions[found] = addr.Is4() && !own.has(addr)
			return ""
		})
	}
	m.product = strings.Fields(strings.ToLower(s.Result.Tested.Provider + " " + s.Result.Tested.App))

	add := func(kind, text string) {
		if text != "" && !slices.ContainsFunc(m.words, func(h hidden) bool { return h.text == text }) {
			// The second spelling is that in a capture's file name.
			either := regexp.QuoteMeta(strings.ToValidUTF8(text, "?")) + "|" + regexp.QuoteMeta(url.QueryEscape(text))
			m.words = append(m.words, hidden{kind, text, regexp.MustCompile("(?i)" + either)})
		}
	}
	for _, text := range hide {
		add("hidden", strings.TrimSpace(text))
	}
	for _, link := range s.links {
		if !plainLink.MatchString(link) && !slices.Contains(m.product, strings.ToLower(link)) {
			add("link", link)
		}
	}
	for addr := range own.addresses {
		if addr.Is4() { // Internet providers spell it this way in their customers' host names.
			add("hidden", strings.ReplaceAll(addr.String(), ".", "-"))
		}
	}
	slices.SortFunc(m.words, func(a, b hidden) int { return cmp.Or(len(b.text)-len(a.text), strings.Compare(a.text, b.text)) })
	return m
}

// address takes its stand-ins from 240.0.0.0/4 and 3fff::/20, which no network uses,
// not even the sandbox's.
func (m *mask) address(addr netip.Addr) netip.Addr {
	addr = ipaddr.Normal(addr)
	if !addr.IsValid() || addr.IsUnspecified() || addr.IsLoopback() || m.allowed[addr] {
		return addr
	}
	if _, has := m.standIns[addr]; !has {
		bytes := []byte{0: 0x3f, 1: 0xff, 15: 0}
		if addr.Is4() {
			bytes = []byte{240, 0, 0, 0}
		}
		last := bytes[len(bytes)-4:]
		binary.BigEndian.PutUint32(last, binary.BigEndian.Uint32(last)+uint32(m.next(fmt.Sprint(addr.BitLen()))))
		m.standIns[addr], _ = netip.AddrFromSlice(bytes)
	}
	return m.standIns[addr]
}

func (m *mask) next(kind string) int {
	m.counts[kind]++
	return m.counts[kind]
}

func (m *mask) name(kind, text string) string {
	key := kind + " " + strings.ToLower(text)
	if m.names[key] == "" {
		m.names[key] = fmt.Sprint(kind, "-", m.next(kind))
	}
	return m.names[key]
}

func (m *mask) text(text string) string {
	// File names go first, because one may hold an address or a host's name.
	for _, file := range m.files {
		if strings.Contains(text, file) {
			pattern := regexp.MustCompile(regexp.QuoteMeta(strings.ToValidUTF8(file, "?")))
			text = replaceWords(text, pattern, func(string) string { return m.name("file", file) })
		}
	}
	return m.textBesidesHosts(replaceHosts(text, func(host string) string {
		lower := strings.ToLower(host)
		isDirectlyUnderDomain := strings.HasSuffix(lower, "."+m.domain) && strings.Count(lower, ".") == strings.Count(m.domain, ".")+1
		if lower == m.domain || isDirectlyUnderDomain || slices.Contains(m.product, lower) {
			return host
		}
		return m.name("host", host)
	}))
}

// textBesidesHosts is for a reviewer's name, which is meant to be read.
func (m *mask) textBesidesHosts(text string) string {
	text = replaceAddresses(text, func(found string, addr netip.Addr) string {
		if m.versions[found] {
			return found
		}
		return m.address(addr).String()
	})
	text = linkAddress.ReplaceAllStringFunc(text, func(found string) string { return m.name("mac", found) })
	text = homeFolder.ReplaceAllString(text, "${1}user${2}")
	for _, word := range m.words {
		text = replaceWords(text, word.spellings, func(string) string { return m.name(word.kind, word.text) })
	}
	return text
}

// realAddress is how the judge brings in a tester's address, which the mask has by now replaced.
var realAddress = regexp.MustCompile(`the real (public )?(address(?:es)?) (240\.|3fff:)`)

func labelStandIns(text string) string {
	return realAddress.ReplaceAllString(text, "the tester's ${1}${2}, masked here as ${3}")
}

// explainedAddress keeps a reader from taking a stand-in for the address that it hides.
func (m *mask) explainedAddress(explained judge.Address) judge.Address {
	shown := judge.Address{Address: m.address(explained.Address), Public: explained.Public, Role: m.text(explained.Role)}
	if shown.Address != ipaddr.Normal(explained.Address) {
		shown.Role = "a stand-in for " + shown.Role
	}
	return shown
}

// masked returns a deep copy in which every text and address has been through the mask.
// It goes by type, so a field that a result gains is covered from its first day. What
// it cannot look into, such as bytes and unexported fields, is left out.
func masked[T any](m *mask, value T) T { return m.copy(reflect.ValueOf(value)).Interface().(T) }

func (m *mask) copy(from reflect.Value) reflect.Value {
	value := from.Interface()
	switch from.Type() {
	case reflect.TypeFor[judge.Verdict](), reflect.TypeFor[judge.Fate]():
		return from
	case reflect.TypeFor[time.Time]():
		return reflect.ValueOf(value.(time.Time).UTC()) // A zone tells where the tester is.
	case reflect.TypeFor[netip.Addr]():
		return reflect.ValueOf(m.address(value.(netip.Addr)))
	case reflect.TypeFor[judge.Address]():
		return reflect.ValueOf(m.explainedAddress(value.(judge.Address)))
	case reflect.TypeFor[netip.AddrPort]():
		return reflect.ValueOf(netip.AddrPortFrom(m.address(value.(netip.AddrPort).Addr()), value.(netip.AddrPort).Port()))
	case reflect.TypeFor[netip.Prefix]():
		return reflect.ValueOf(netip.PrefixFrom(m.address(value.(netip.Prefix).Addr()), value.(netip.Prefix).Bits()))
	}
	to := reflect.New(from.Type()).Elem()
	kind := from.Kind()
	switch {
	case from.IsZero():
	case kind == reflect.String:
		to.SetString(labelStandIns(m.text(from.String())))
	case kind == reflect.Bool || from.CanInt() || from.CanUint() || from.CanFloat():
		to.Set(from)
	case kind == reflect.Pointer:
		to.Set(reflect.New(from.Type().Elem()))
		to.Elem().Set(m.copy(from.Elem()))
	case kind == reflect.Interface:
		to.Set(m.copy(from.Elem()))
	case kind == reflect.Struct:
		for i := range from.NumField() {
			if to.Field(i).CanSet() {
				to.Field(i).Set(m.copy(from.Field(i)))
			}
		}
	case kind == reflect.Slice && from.Type().Elem().Kind() != reflect.Uint8:
		to.Set(reflect.MakeSlice(from.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			to.Index(i).Set(m.copy(from.Index(i)))
		}
	case kind == reflect.Map:
		to.Set(reflect.MakeMap(from.Type()))
		keys := from.MapKeys() // They are sorted, so that the same bundle gives the same site.
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			to.SetMapIndex(m.copy(key), m.copy(from.MapIndex(key)))
		}
	}
	return to
}
