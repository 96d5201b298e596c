package diff

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
)

// peetDocument is an answer in the style of tls.peet.ws's /api/all or /api/tls.
type peetDocument struct {
	HTTPVersion string `json:"http_version"`
	TLS         struct {
		JA3        string
		Ciphers    []string
		Extensions []peetExtension
	}
	HTTP1 struct{ Headers []string }
	HTTP2 *struct {
		Akamai string `json:"akamai_fingerprint"`
		Frames []struct {
			Type      string `json:"frame_type"`
			Stream    uint32 `json:"stream_id"`
			Increment *uint32
			Headers   []string
			Priority  *struct {
				Weight, Exclusive int
				DependsOn         uint32 `json:"depends_on"`
			}
		} `json:"sent_frames"`
	}
}

// peetExtension has those of the fields that go with its kind.
type peetExtension struct {
	Name       string
	Data       string
	Versions   []string
	Protocols  []string
	Algorithms []string
	Groups     []string            `json:"supported_groups"`
	Signatures []string            `json:"signature_algorithms"`
	Delegated  []string            `json:"signature_hash_algorithms"`
	KeyShares  []map[string]string `json:"shared_keys"`
}

func (d peetDocument) connection() (c evidence.Connection, err error) {
	c.TLS.TLS = &evidence.TLS{}
	c.TLS.ClientHello, err = d.hello()
	if err != nil {
		return c, err
	}
	notUsed := evidence.Availability{Code: evidence.NotUsed}
	switch {
	case d.HTTP2 != nil:
		c.HTTP.Version, c.QUIC.Availability, c.HTTP3.Availability = "HTTP/2.0", notUsed, notUsed
		c.HTTP2.HTTP2, err = d.http2()
	case d.HTTPVersion == "h3":
		c.HTTP.Version, c.HTTP2.Availability = "HTTP/3.0", notUsed
	case d.HTTP1.Headers != nil:
		c.HTTP.Version, c.HTTP2.Availability, c.QUIC.Availability, c.HTTP3.Availability = "HTTP/1.1", notUsed, notUsed, notUsed
		for _, line := range d.HTTP1.Headers {
			c.Headers = append(c.Headers, evidence.Header{Name: headerName(line)})
		}
	}
	return c, err
}

// hello takes its numbers from JA3 where that has them, since sites name them differently. The lists add where GREASE stands.
func (d peetDocument) hello() (hello evidence.ClientHello, err error) {
	ja3, err := parseJA3(d.TLS.JA3)
	if err != nil {
		return hello, err
	}
	hello.LegacyVersion, hello.Groups, hello.PointFormats = ja3[0][0], ja3[3], ja3[4]
	ciphers := ja3[1]
	for _, name := range d.TLS.Ciphers {
		id, _ := numberIn(name)
		if clienthello.IsGREASE(id) {
			hello.Ciphers = append(hello.Ciphers, evidence.Named{ID: id})
		} else if len(ciphers) > 0 {
			hello.Ciphers, ciphers = append(hello.Ciphers, ciphers[0]), ciphers[1:]
		}
	}
	hello.Ciphers = append(hello.Ciphers, ciphers...)

	for _, extension := range d.TLS.Extensions {
		id, hasNumber := numberIn(extension.Name)
		if !hasNumber {
			return hello, fmt.Errorf("the extension %q has no number", extension.Name)
		}
		extension.addTo(&hello, id)
	}
	if d.TLS.Extensions == nil {
		for _, named := range ja3[2] {
			hello.Extensions = append(hello.Extensions, evidence.Extension{Named: named})
		}
	}
	return hello, nil
}

func (e peetExtension) addTo(hello *evidence.ClientHello, id uint16) {
	data := e.Data
	switch id {
	case evidence.SupportedVersions:
		hello.SupportedVersions = numbersOf(e.Versions, clienthello.VersionName)
	case evidence.SupportedGroups:
		if groups := numbersOf(e.Groups, clienthello.GroupName); groups != nil {
			hello.Groups = groups
		}
	case evidence.SignatureAlgorithms:
		hello.SignatureAlgorithms = numbersOf(e.Signatures, clienthello.SignatureName)
	case evidence.ALPN:
		hello.ALPN = e.Protocols
	case evidence.KeyShare:
		var groups []string
		for _, share := range e.KeyShares {
			groups = slices.AppendSeq(groups, maps.Keys(share))
		}
		hello.KeyShares = numbersOf(groups, clienthello.GroupName)
	case evidence.CompressCertificate:
		data += encodeNumbers(1, numbersOf(e.Algorithms, compressionName))
	case evidence.DelegatedCredentials:
		data += encodeNumbers(2, numbersOf(e.Delegated, clienthello.SignatureName))
	case evidence.ApplicationSettings, evidence.OldApplicationSettings:
		data += encodeProtocols(e.Protocols)
	}
	hello.Extensions = append(hello.Extensions, evidence.Extension{Named: evidence.Named{ID: id}, Data: data})
}

var errNotJA3 = errors.New("its ja3 is not five lists of numbers")

func parseJA3(text string) (lists [5][]evidence.Named, err error) {
	parts := strings.Split(text, ",")
	if len(parts) != len(lists) || parts[0] == "" {
		return lists, errNotJA3
	}
	for i, part := range parts {
		if part == "" {
			continue
		}
		for item := range strings.SplitSeq(part, "-") {
			id, err := strconv.ParseUint(item, 10, 16)
			if err != nil {
				return lists, errNotJA3
			}
			lists[i] = append(lists[i], evidence.Named{ID: uint16(id)})
		}
	}
	return lists, nil
}

var trailingNumber = regexp.MustCompile(`(?:^|[ (])(0x[[:xdigit:]]+|\d+)\)?$`)

// numberIn reads names such as "X25519 (29)", "TLS_GREASE (0x1a1a)" and "Unknown extension 65037".
func numberIn(name string) (id uint16, found bool) {
	match := trailingNumber.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseUint(match[1], 0, 16)
	return uint16(number), err == nil
}

// numbersOf looks up the names that have no number in them. It returns nil if one is not known, so that the list is not compared.
func numbersOf(names []string, nameOf namer) (list []evidence.Named) {
	byName := map[string]uint16{}
	for _, name := range names {
		id, found := numberIn(name)
		if !found && len(byName) == 0 {
			for known := range uint16(math.MaxUint16) {
				byName[nameOf(known)] = known
			}
			delete(byName, "unknown")
		}
		if !found {
			id, found = byName[name]
		}
		if !found {
			return nil
		}
		list = append(list, evidence.Named{ID: id})
	}
	return list
}

// encodeNumbers gives a list as a hello has it, in hexadecimal.
func encodeNumbers(lengthSize int, list []evidence.Named) string {
	var content strings.Builder
	for _, named := range list {
		fmt.Fprintf(&content, "%04x", named.ID)
	}
	return afterItsLength(lengthSize, content.String())
}

func encodeProtocols(protocols []string) string {
	var content strings.Builder
	for _, protocol := range protocols {
		content.WriteString(afterItsLength(1, hex.EncodeToString([]byte(protocol))))
	}
	return afterItsLength(2, content.String())
}

func afterItsLength(lengthSize int, content string) string {
	if content == "" {
		return ""
	}
	return fmt.Sprintf("%0*x%s", 2*lengthSize, len(content)/2, content)
}

func (d peetDocument) http2() (*evidence.HTTP2, error) {
	h := &evidence.HTTP2{}
	settings, _, _ := strings.Cut(d.HTTP2.Akamai, "|")
	for _, pair := range strings.FieldsFunc(settings, func(r rune) bool { return r == ';' || r == ',' }) {
		var setting evidence.HTTP2Setting
		if _, err := fmt.Sscanf(pair, "%d:%d", &setting.ID, &setting.Value); err != nil {
			return nil, fmt.Errorf("its akamai_fingerprint has the setting %q, which is not two numbers", pair)
		}
		h.Settings = append(h.Settings, setting)
	}
	if len(d.HTTP2.Frames) == 0 {
		return h, addFromAkamai(h, d.HTTP2.Akamai)
	}
	for _, sent := range d.HTTP2.Frames {
		frame := evidence.HTTP2Frame{Stream: sent.Stream, Increment: sent.Increment}
		if p := sent.Priority; p != nil {
			frame.Priority = &evidence.HTTP2Priority{DependsOn: p.DependsOn, Exclusive: p.Exclusive != 0, Weight: p.Weight}
		}
		h.Frames = append(h.Frames, frame)
		for _, line := range sent.Headers {
			if strings.HasPrefix(line, ":") {
				h.PseudoHeaderOrder = append(h.PseudoHeaderOrder, ":"+headerName(line[1:]))
			} else {
				h.HeaderOrder = append(h.HeaderOrder, headerName(line))
			}
		}
		if sent.Type == "HEADERS" {
			break
		}
	}
	return h, nil
}

var pseudoHeaders = map[string]string{"m": ":method", "a": ":authority", "s": ":scheme", "p": ":path"}

// addFromAkamai is for a file without frames. The string has no header's name, and not every priority.
func addFromAkamai(h *evidence.HTTP2, akamai string) error {
	parts := strings.Split(akamai, "|")
	if len(parts) != 4 {
		return errors.New("its http2 has neither sent_frames nor an akamai_fingerprint of four parts")
	}
	window, err := strconv.ParseUint(parts[1], 10, 32)
	if err != nil {
		return fmt.Errorf("its akamai_fingerprint has the window %q, which is no number", parts[1])
	}
	if window > 0 {
		h.Frames = []evidence.HTTP2Frame{{Increment: new(uint32(window))}}
	}
	for initial := range strings.SplitSeq(parts[3], ",") {
		h.PseudoHeaderOrder = append(h.PseudoHeaderOrder, cmp.Or(pseudoHeaders[initial], initial))
	}
	h.FramesTruncated = true
	return nil
}

func headerName(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return name
}
