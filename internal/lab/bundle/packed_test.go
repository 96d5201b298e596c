package bundle

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"dyetrace/internal/expect"
)

const packedLog = "dns-connected/01/" + ProbesFile

func writePacked(t *testing.T, content []byte) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	writer := NewWriter(root)
	writer.Pack()
	err = writer.Write(packedLog, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
	expect.NoError(t, errors.Join(err, writer.WriteRun(Run{}), writer.Commit(true)))
	return root
}

func readPacked(t *testing.T, root *os.Root) (content []byte, err error) {
	b, err := Open(root.FS())
	expect.NoError(t, err)
	expect.Equal(t, "version", b.Version, 3)
	err = b.Read(packedLog, func(file io.Reader) (err error) {
		content, err = io.ReadAll(file)
		return err
	})
	return content, err
}

func TestAPackedFileIsPlainGzipAndIsReadByItsPlainName(t *testing.T) {
	root := writePacked(t, []byte("a log"))
	content, err := readPacked(t, root)
	expect.NoError(t, err)
	expect.Equal(t, "content", string(content), "a log")

	stored, err := root.ReadFile(packedLog + ".gz")
	expect.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(stored))
	expect.NoError(t, err)
	content, err = io.ReadAll(unpacked)
	expect.NoError(t, err)
	expect.Equal(t, "content for other tools", string(content), "a log")
	_, err = root.Stat(RunFile)
	expect.NoError(t, err)
}

func TestAPlainFileCannotStandInForAPackedOne(t *testing.T) {
	root := writePacked(t, []byte("a log"))
	expect.NoError(t, errors.Join(root.WriteFile(packedLog, []byte("a log"), 0o644), root.WriteFile(packedLog+".gz", nil, 0o644)))
	_, err := readPacked(t, root)
	expect.Error(t, err, "probes.csv.gz was altered")
	b, err := Open(root.FS())
	expect.NoError(t, err)
	expect.Contains(t, "damage", fmt.Sprint(b.Damage()), "probes.csv.gz was altered")
}

func TestASmallFileCannotUnpackToAHugeOne(t *testing.T) {
	_, err := readPacked(t, writePacked(t, make([]byte, 8<<20)))
	expect.Error(t, err, "too much for its size")
}
