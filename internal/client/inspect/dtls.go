package inspect

import (
	"fmt"

	"golang.org/x/crypto/cryptobyte"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
)

// dtlsFragment is a part of a ClientHello, or all of it (RFC 6347, section 4.2.2).
type dtlsFragment struct {
	// number is above 0 for a hello that is sent again because the server asked for a cookie or another key.
	number       uint16
	size, offset uint32
	data         []byte
}

// addDTLS reports whether the datagram held a part of a hello.
func (in *inspector) addDTLS(seen sighting, s segment) bool {
	at := findDTLSHello(s.payload)
	if at < 0 {
		return false
	}
	found := readDTLSFragments(s.payload[at:])
	if len(found) == 0 {
		in.count(unreadableHello, seen.frame)
	}
	for _, fragment := range found {
		in.addDTLSFragment(seen, s, fragment)
	}
	return true
}

// readDTLSFragments reads the handshake records at the start of data (RFC 6347, section 4.1).
func readDTLSFragments(data cryptobyte.String) (found []dtlsFragment) {
	const beforeLength = 11
	for startsDTLSHello(data) {
		var record cryptobyte.String
		if !data.Skip(beforeLength) || !data.ReadUint16LengthPrefixed(&record) {
			break
		}
		for len(record) > 0 && record[0] == clientHelloType {
			var f dtlsFragment
			isRead := record.Skip(1) && record.ReadUint24(&f.size) && record.ReadUint16(&f.number) && record.ReadUint24(&f.offset) &&
				record.ReadUint24LengthPrefixed((*cryptobyte.String)(&f.data))
			if !isRead || f.size > clienthello.MaxSize || int(f.offset)+len(f.data) > int(f.size) {
				return found
			}
			found = append(found, f)
		}
	}
	return found
}

func (in *inspector) addDTLSFragment(seen sighting, s segment, fragment dtlsFragment) {
	k := key{s.from, s.to, fmt.Sprint("dtls ", fragment.number, fragment.size)}
	w := in.waiting[k]
	if w == nil {
		w = in.start(k, seen, "dtls")
		w.dtls.size = int(fragment.size)
		_, w.isRepeat = in.recall(k)
	}
	in.charge(w, w.dtls.add(int(fragment.offset), fragment.data))
	body := w.dtls.joined()
	if body == nil {
		return
	}
	in.remember(k, finished{})

	message := append([]byte{clientHelloType, byte(len(body) >> 16), byte(len(body) >> 8), byte(len(body))}, body...)
	connection := key{s.from, s.to, "dtls random " + randomOf(message)}
	thisHello := key{s.from, s.to, k.id + connection.id}
	if _, isRetransmitted := in.recall(thisHello); isRetransmitted {
		in.forget(w)
		return
	}
	_, w.Retry = in.recall(connection)
	in.remember(connection, finished{})
	in.remember(thisHello, finished{})

	w.isRepeat = false
	w.TLS.Availability = malformed
	if hello, err := clienthello.ParseDTLS(message); err == nil {
		w.TLS = evidence.FromHello(hello, clienthello.OverDTLS, evidence.Negotiated{})
	}
	in.finish(w)
}
