package fingerprint

import (
	"bytes"
	"sync"

	"dyetrace/internal/fingerprint/clienthello"
)

// ClientHello is the first message of a TLS client. Its lists are in the order sent, and include GREASE values (RFC 8701).
type ClientHello struct {
	// ServerName and ALPN are as the client sent them, and may hold any bytes.
	ServerName string
	ALPN       []string

	Ciphers             []uint16
	Extensions          []uint16
	Groups              []uint16
	SignatureAlgorithms []uint16
	Versions            []uint16

	parsed           *clienthello.Hello
	ja3Once, ja4Once sync.Once
	ja3, ja3Hash     string
	ja4, ja4Raw      string
}

// ParseClientHello reads the start of a TLS stream, or a bare handshake message as QUIC carries it. The hello may span several
// records, and may have up to 64 KiB. Whatever follows it is ignored.
func ParseClientHello(data []byte) (*ClientHello, error) {
	message, err := firstMessage(data)
	if err != nil {
		return nil, err
	}
	parsed, err := clienthello.Parse(message)
	if err != nil {
		return nil, err
	}
	hello := &ClientHello{
		ServerName: parsed.ServerName, ALPN: parsed.ALPN, Ciphers: parsed.Ciphers, Groups: parsed.Groups,
		SignatureAlgorithms: parsed.SignatureAlgorithms, Versions: parsed.SupportedVersions, parsed: parsed,
		Extensions: make([]uint16, len(parsed.Extensions)),
	}
	for i, extension := range parsed.Extensions {
		hello.Extensions[i] = extension.Type
	}
	return hello, nil
}

// firstMessage returns a copy.
func firstMessage(data []byte) ([]byte, error) {
	const clientHelloType = 1
	if len(data) == 0 || data[0] != clientHelloType {
		var records clienthello.Assembler
		records.Feed(data)
		return records.Message()
	}
	size, err := clienthello.MessageSize(data)
	if err != nil {
		return nil, err
	}
	if len(data) < size {
		return nil, ErrIncomplete
	}
	return bytes.Clone(data[:size]), nil
}

// JA3 returns the JA3 string, such as "771,4865-4866,0-10-11,29-23,0". A client that shuffles its extensions, as Chromium does,
// has another on each connection.
func (h *ClientHello) JA3() string {
	h.ja3Once.Do(func() {
		h.ja3 = h.parsed.JA3()
		h.ja3Hash = clienthello.MD5(h.ja3)
	})
	return h.ja3
}

// JA3Hash returns the MD5 of [ClientHello.JA3] in hexadecimal, which is the form that most tools show.
func (h *ClientHello) JA3Hash() string {
	h.JA3()
	return h.ja3Hash
}

// JA4 returns FoxIO's TLS client fingerprint, such as "t13d1516h2_8daaf6152771_02713d6af862". It begins with "q" if the hello has
// QUIC's transport parameters.
func (h *ClientHello) JA4() string {
	h.ja4Once.Do(func() {
		transport := clienthello.OverTCP
		if h.parsed.TransportParameters != nil {
			transport = clienthello.OverQUIC
		}
		h.ja4, h.ja4Raw = h.parsed.JA4(transport)
	})
	return h.ja4
}

// JA4Raw returns JA4 with its lists in place of their hashes.
func (h *ClientHello) JA4Raw() string {
	h.JA4()
	return h.ja4Raw
}
