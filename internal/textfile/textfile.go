// Package textfile reads files that people write, however their editor saved them.
package textfile

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file with "\n" line ends and no byte order mark. UTF-16 with such
// a mark, which Windows PowerShell writes, becomes UTF-8; other bytes stay as they are.
func Read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, fmt.Errorf("decode %s: %w", path, err)
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}
