package diff

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/fingerprint/clienthello"
)

// largestSaved is room for some 200,000 flows, since inspect writes about 5 kB for each.
const largestSaved = 1 << 30

// Saved is the connection in a file that is to be compared.
type Saved struct {
	Connection evidence.Connection
	// Flows is how many flows the file has, if inspect wrote it. Chosen is the index of Connection among them.
	Flows  int
	Chosen int
}

// ReadSaved reads an answer of /api/v1/connection, the output of `inspect --json`, or an answer in the style of tls.peet.ws.
// Of several flows, it chooses the first that has a TLS hello. Errors call the file by the given name.
func ReadSaved(file *os.File, name string) (Saved, error) {
	var content json.RawMessage
	var outline struct {
		Schema int
		TLS    struct{ Status, JA3 string }
		Raw    string
	}
	err := decodeOne(file, &content)
	if err == nil {
		err = json.Unmarshal(content, &outline)
	}
	var saved Saved
	switch {
	case outline.Schema > evidence.Schema:
		return Saved{}, fmt.Errorf("%s has schema %d, and this release reads %d", name, outline.Schema, evidence.Schema)
	case err != nil:
	case outline.TLS.Status == "" && outline.TLS.JA3 != "":
		saved.Connection, err = readPeet(content)
	case outline.Raw != "":
		saved.Connection, err = readRawHello(outline.Raw)
	default:
		saved, err = readOwn(content)
		if err == nil && saved.Flows == 0 && saved.Connection.TLS.Status == "" {
			return Saved{}, fmt.Errorf("%s holds no fingerprint in dyetrace's format or in tls.peet.ws's", name)
		}
	}
	if err != nil {
		return Saved{}, fmt.Errorf("%s is not a saved fingerprint: %w", name, err)
	}
	return saved, nil
}

func readOwn(content []byte) (Saved, error) {
	var document struct {
		evidence.Connection
		Flows []evidence.Connection
	}
	if err := json.Unmarshal(content, &document); err != nil || len(document.Flows) == 0 {
		return Saved{Connection: document.Connection}, err
	}
	hasHello := func(flow evidence.Connection) bool { return flow.TLS.TLS != nil }
	chosen := max(0, slices.IndexFunc(document.Flows, hasHello))
	return Saved{Connection: document.Flows[chosen], Flows: len(document.Flows), Chosen: chosen}, nil
}

func readPeet(content []byte) (evidence.Connection, error) {
	var document peetDocument
	if err := json.Unmarshal(content, &document); err != nil {
		return evidence.Connection{}, err
	}
	return document.connection()
}

// readRawHello reads the hexadecimal text of /api/raw.
func readRawHello(text string) (c evidence.Connection, err error) {
	message, err := hex.DecodeString(text)
	if err != nil {
		return c, err
	}
	hello, err := clienthello.Parse(message)
	if err == nil {
		c.TLS = evidence.FromHello(hello, clienthello.OverTCP, evidence.Negotiated{})
	}
	return c, err
}

// decodeOne stops at the first byte that is not JSON, so that a wrong file is not read to its end.
func decodeOne(file *os.File, document any) error {
	text, err := textfile.Stream(file, largestSaved)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(text)
	err = decoder.Decode(document)
	if errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	}
	if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the first JSON document")
	}
	return nil
}
