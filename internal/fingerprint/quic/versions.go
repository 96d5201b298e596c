package quic

import (
	"encoding/binary"
	"fmt"
)

// The standard versions of QUIC.
const (
	Version1 = 0x00000001 // RFC 9000
	Version2 = 0x6b3343cf // RFC 9369
)

// The first three bytes of other versions. The fourth numbers a draft, or one of Meta's variants.
const (
	draftPrefix = 0xff0000
	metaPrefix  = 0xfaceb0
)

// Each salt is named after the first version that used it.
const (
	saltOfDraft22  = "\x7f\xbc\xdb\x0e\x7c\x66\xbb\xe9\x19\x3a\x96\xcd\x21\x51\x9e\xbd\x7a\x02\x64\x4a"
	saltOfDraft23  = "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"
	saltOfDraft29  = "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"
	saltOfDraft33  = "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"
	saltOfVersion2 = "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"
)

// suite is what sets one version's Initial packets apart: RFC 9001, section 5.2, and RFC 9369, section 3.
type suite struct {
	initialType, retryType byte
	labelPrefix            string
	// salts are tried in turn. A packet decrypts only under the right one.
	salts []string
}

func likeVersion1(salts ...string) suite {
	return suite{initialType: 0, retryType: 3, labelPrefix: "quic", salts: salts}
}

var (
	suiteOfDraft27  = likeVersion1(saltOfDraft23)
	suiteOfDraft29  = likeVersion1(saltOfDraft29)
	suiteOfVersion1 = likeVersion1(saltOfDraft33)
	suiteOfVersion2 = suite{initialType: 1, retryType: 0, labelPrefix: "quicv2", salts: []string{saltOfVersion2}}
	// Meta reuses its numbers for experiments, so a number does not say which salt goes with it.
	suiteOfMeta = likeVersion1(saltOfDraft23, saltOfDraft33, saltOfDraft29, saltOfDraft22)
)

func suiteOf(version uint32) (found suite, known bool) {
	const draft = draftPrefix << 8
	switch {
	case version == Version1 || version == draft+33 || version == draft+34:
		return suiteOfVersion1, true
	case version == Version2:
		return suiteOfVersion2, true
	case version >= draft+29 && version <= draft+32:
		return suiteOfDraft29, true
	case version == draft+27 || version == draft+28:
		return suiteOfDraft27, true
	case version>>8 == metaPrefix:
		return suiteOfMeta, true
	}
	return suite{}, false
}

// IsKnown reports whether a version's Initial packets can be read.
func IsKnown(version uint32) bool {
	_, known := suiteOf(version)
	return known
}

// StartsInitial knows a client's Initial packet of a known version by its first bytes, so also where the rest is missing.
func StartsInitial(data []byte) bool {
	const longHeader, shortestID = 0xc0, 8
	if len(data) < 6 || data[0]&longHeader != longHeader || data[5] < shortestID || data[5] > maxConnectionID {
		return false
	}
	suite, known := suiteOf(binary.BigEndian.Uint32(data[1:]))
	return known && data[0]>>4&3 == suite.initialType
}

// VersionName names a version, or gives it in hexadecimal.
func VersionName(version uint32) string {
	switch version {
	case Version1:
		return "v1"
	case Version2:
		return "v2"
	}
	return fmt.Sprintf("0x%08x", version)
}
