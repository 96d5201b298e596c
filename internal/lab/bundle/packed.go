package bundle

import (
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"
)

// A packed bundle stores its captures and logs with gzip, which Wireshark opens as it is. The manifest and the writer call each
// file by its plain name, and a reader may use either.

// PackedVersion is the version of a packed bundle, and the latest that is read. It differs from Version only in that.
const PackedVersion = 3

const packedEnding = ".gz"

// mostUnpackedPerByte stops a small forged file from unpacking to a huge one. Real files grow about tenfold.
const mostUnpackedPerByte = 100

// StoredPath returns where the file lies in the bundle's folder.
func (f File) StoredPath() string {
	if f.Packed {
		return f.Path + packedEnding
	}
	return f.Path
}

// Pack compresses the captures and logs that are added from now on.
func (w *Writer) Pack() {
	w.packs = true
	w.manifest.Version = PackedVersion
}

// Entry says how a file of that name is stored. It lacks the size and the hash.
func (w *Writer) Entry(name string) File {
	isWorthPacking := path.Ext(name) == ".pcapng" || path.Ext(name) == ".csv"
	return File{Path: name, Packed: w.packs && isWorthPacking}
}

// packingFile closes the file below it too.
type packingFile struct {
	*gzip.Writer
	file io.Closer
}

func pack(file io.WriteCloser) io.WriteCloser {
	return packingFile{gzip.NewWriter(file), file}
}

func (p packingFile) Close() error {
	return errors.Join(p.Writer.Close(), p.file.Close())
}

// unpack returns the plain content of a file that is stored as the manifest says.
func (f File) unpack(stored io.Reader) (io.Reader, error) {
	if !f.Packed {
		return stored, nil
	}
	const alwaysAllowed = 1 << 20
	limit := alwaysAllowed + mostUnpackedPerByte*f.Size
	if path.Ext(f.Path) != ".pcapng" {
		limit = min(limit, maxRecord)
	}
	content, err := gzip.NewReader(stored)
	return &boundedReader{content: content, limit: limit}, err
}

// boundedReader fails beyond its limit, where io.LimitReader would make the file look whole.
type boundedReader struct {
	content io.Reader
	limit   int64
	read    int64
}

func (b *boundedReader) Read(buffer []byte) (int, error) {
	count, err := b.content.Read(buffer)
	b.read += int64(count)
	if b.read > b.limit {
		return 0, fmt.Errorf("it unpacks to more than %d MiB, which is too much for its size", b.limit>>20)
	}
	return count, err
}
