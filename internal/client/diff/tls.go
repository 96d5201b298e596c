package diff

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/crypto/cryptobyte"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
)

// namer gives the name of a number. Names come from here and never from a file, so that only the numbers are compared.
type namer func(id uint16) string

func (name namer) item(id uint16) string {
	if clienthello.IsGREASE(id) {
		return grease
	}
	return fmt.Sprintf("%s (%d)", name(id), id)
}

func (name namer) items(list ...evidence.Named) (items []string) {
	for _, named := range list {
		items = append(items, name.item(named.ID))
	}
	return items
}

func tlsFields(t *evidence.TLS, strict bool) []field {
	if t == nil {
		return nil
	}
	hello := t.ClientHello
	var extensions []evidence.Named
	for _, extension := range hello.Extensions {
		extensions = append(extensions, extension.Named)
	}
	if !strict {
		slices.SortFunc(extensions, func(a, b evidence.Named) int { return cmp.Compare(a.ID, b.ID) })
	}
	var protocols []string
	for _, protocol := range hello.ALPN {
		protocols = append(protocols, protocolItem(protocol))
	}
	// A list that is empty although its extension was sent is one that the file does not have.
	listIn := func(extension uint16, name string, items []string) field {
		_, wasSent := find(hello, extension)
		return field{name: name, items: items, isUnknown: wasSent && items == nil}
	}
	versions, groups := namer(clienthello.VersionName), namer(clienthello.GroupName)
	signatures := namer(clienthello.SignatureName)
	return []field{
		list("legacy_version", versions.items(hello.LegacyVersion)),
		listIn(evidence.SupportedVersions, "supported_versions", versions.items(hello.SupportedVersions...)),
		list("ciphers", namer(clienthello.CipherName).items(hello.Ciphers...)),
		list("extensions", namer(clienthello.ExtensionName).items(extensions...)),
		listIn(evidence.SupportedGroups, "groups", groups.items(hello.Groups...)),
		listIn(evidence.KeyShare, "key_shares", groups.items(hello.KeyShares...)),
		listIn(evidence.PointFormats, "point_formats", namer(clienthello.PointFormatName).items(hello.PointFormats...)),
		listIn(evidence.SignatureAlgorithms, "signature_algorithms", signatures.items(hello.SignatureAlgorithms...)),
		listIn(evidence.ALPN, "alpn", protocols),

		content(hello, "cert_compression", numbersAfter(1, compressionName), evidence.CompressCertificate),
		content(hello, "record_size_limit", oneNumber, evidence.RecordSizeLimit),
		content(hello, "alps", protocolList, evidence.ApplicationSettings, evidence.OldApplicationSettings),
		content(hello, "psk_modes", pskModes, evidence.PSKModes),
		content(hello, "delegated_credentials", numbersAfter(2, signatures), evidence.DelegatedCredentials),
		content(hello, "signature_algorithms_cert", numbersAfter(2, signatures), evidence.SignatureAlgorithmsCert),
		content(hello, "status_request", asHex, evidence.StatusRequest),
		content(hello, "max_fragment_length", asHex, evidence.MaxFragmentLength),
		content(hello, "srtp", asHex, evidence.UseSRTP),
	}
}

func find(hello evidence.ClientHello, ids ...uint16) (evidence.Extension, bool) {
	at := slices.IndexFunc(hello.Extensions, func(e evidence.Extension) bool { return slices.Contains(ids, e.ID) })
	if at < 0 {
		return evidence.Extension{}, false
	}
	return hello.Extensions[at], true
}

// content is the field for the first extension that has one of the ids.
func content(hello evidence.ClientHello, name string, read func([]byte) []string, ids ...uint16) field {
	extension, wasSent := find(hello, ids...)
	data, err := hex.DecodeString(extension.Data)
	if !wasSent || len(data) == 0 || err != nil {
		return field{name: name, isAbsent: !wasSent, isUnknown: true}
	}
	return list(name, read(data))
}

func asHex(data []byte) []string { return []string{"0x" + hex.EncodeToString(data)} }

func oneNumber(data []byte) []string {
	if len(data) != 2 {
		return asHex(data)
	}
	return []string{strconv.Itoa(int(data[0])<<8 | int(data[1]))}
}

// numbersAfter reads a list of two-byte numbers, which follows its length.
func numbersAfter(lengthSize int, name namer) func([]byte) []string {
	return func(data []byte) (items []string) {
		if len(data) < lengthSize || (len(data)-lengthSize)%2 != 0 {
			return asHex(data)
		}
		for number := range slices.Chunk(data[lengthSize:], 2) {
			items = append(items, name.item(uint16(number[0])<<8|uint16(number[1])))
		}
		return items
	}
}

var compressionNames = map[uint16]string{1: "zlib", 2: "brotli", 3: "zstd"} // RFC 8879, section 3

func compressionName(id uint16) string { return cmp.Or(compressionNames[id], "unknown") }

func pskModes(data []byte) (items []string) {
	for _, mode := range data[1:] {
		if mode%0x1f == 0x0b { // RFC 8701, section 2
			items = append(items, grease)
		} else {
			items = append(items, strconv.Itoa(int(mode)))
		}
	}
	return items
}

func protocolList(data []byte) (items []string) {
	rest := cryptobyte.String(data[min(2, len(data)):])
	for !rest.Empty() {
		var protocol cryptobyte.String
		if !rest.ReadUint8LengthPrefixed(&protocol) {
			return asHex(data)
		}
		items = append(items, protocolItem(string(protocol)))
	}
	return items
}

// protocolItem knows GREASE as two bytes, and in the hexadecimal form that evidence gives to unprintable ones.
func protocolItem(protocol string) string {
	var id uint16
	if len(protocol) == 2 {
		id = uint16(protocol[0])<<8 | uint16(protocol[1])
	} else if len(protocol) == 6 {
		_, _ = fmt.Sscanf(protocol, "0x%04x", &id)
	}
	if clienthello.IsGREASE(id) {
		return grease
	}
	return protocol
}
