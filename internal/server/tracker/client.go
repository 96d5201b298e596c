package tracker

import (
	"strings"
	"unicode"
)

// maxTextLength bounds, in characters, each text that is kept of a client.
const maxTextLength = 64

// client is a program that is known by the start of its peer id (BEP 20).
type client struct {
	prefix, name string
	stopsAtFirst bool
}

var knownClients = []client{
	{prefix: "-qB", name: "qBittorrent"},
	{prefix: "-TR", name: "Transmission"},
	{prefix: "A2-", name: "aria2", stopsAtFirst: true},
	{prefix: "-DE", name: "Deluge", stopsAtFirst: true},
	{prefix: "-LT", name: "libtorrent", stopsAtFirst: true},
	{prefix: "-lt", name: "rTorrent"},
	{prefix: "-UT", name: "µTorrent"},
	{prefix: "-BT", name: "BitTorrent"},
	{prefix: "-BI", name: "BiglyBT"},
	{prefix: "-AZ", name: "Vuze"},
	{prefix: "-KT", name: "KTorrent"},
}

// clientOf names the program behind a peer id. Of an unknown one it keeps only the part that by custom holds a name and
// a version, since the rest would identify the device.
func clientOf(peerID string) client {
	for _, known := range knownClients {
		if strings.HasPrefix(peerID, known.prefix) {
			return known
		}
	}
	const customLength = len("-XX1234-")
	if len(peerID) >= customLength && peerID[0] == '-' && peerID[customLength-1] == '-' {
		return client{name: plainText(peerID[1 : customLength-1])}
	}
	return client{}
}

// plainText returns a short copy of a client's text, without the characters that could steer a terminal or reorder a line.
func plainText(text string) string {
	var kept []rune
	for _, character := range text {
		if len(kept) == maxTextLength {
			break
		}
		if !unicode.IsPrint(character) {
			character = unicode.ReplacementChar
		}
		kept = append(kept, character)
	}
	return strings.TrimSpace(string(kept))
}
