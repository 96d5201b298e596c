package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"dyetrace/internal/expect"
)

func TestOpenNamesWhatIsWrong(t *testing.T) {
	const start = `{"format":"dyetrace-lab-bundle","version":`
	for manifest, want := range map[string]string{
		``:                               "is damaged",
		`{"name":"a web app"}`:           "not that of a dyetrace lab bundle",
		start + `4,"files":{"a":"new"}}`: "has version 4, and this release reads up to version 3",
		start + `1,"files":[{"path":"../secret"}]}`:      "outside the bundle",
		start + `1,"files":[{"path":"a"},{"path":"a"}]}`: "twice",
	} {
		_, err := Open(fstest.MapFS{ManifestFile: {Data: []byte(manifest)}})
		expect.Error(t, err, want)
	}
	_, err := Open(fstest.MapFS{})
	expect.Error(t, err, "manifest.json is missing")
	_, err = Open(fstest.MapFS{ManifestFile: {Mode: fs.ModeNamedPipe}})
	expect.Error(t, err, "not a regular file")
}

func TestABadRowIsNamedAndEarlierOnesKept(t *testing.T) {
	probes, err := ReadProbes(strings.NewReader(
		"time,token,stream,number,port,result\n2026-01-01T00:00:00Z,probe,udp4,1,0,sent\n2026-01-01T00:00:00Z,probe,udp5,2,0,sent\n",
	))
	expect.Error(t, err, `line 3: unknown stream "udp5"`)
	expect.Equal(t, "rows", len(probes), 1)
}

// The files are sparse. Hashing one would take hours.
func TestAHugeFileIsRefusedUnread(t *testing.T) {
	const terabyte int64 = 1 << 40
	dir := t.TempDir()
	const layout = `{"format":%q,"version":1,"files":[{"path":"run.json","size":%d},{"path":"wifi.pcapng","size":9}]}`
	manifest := fmt.Sprintf(layout, Format, terabyte)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, ManifestFile), []byte(manifest), 0o644))
	for _, name := range []string{"run.json", "wifi.pcapng"} {
		file, err := os.Create(filepath.Join(dir, name))
		expect.NoError(t, err)
		if err := errors.Join(file.Truncate(terabyte), file.Close()); err != nil {
			t.Skip("this file system has no room for a sparse file:", err)
		}
	}
	b, err := Open(os.DirFS(dir))
	expect.NoError(t, err)
	expect.Contains(t, "damage", fmt.Sprint(b.Damage()), "run.json is larger than 512 MiB", "wifi.pcapng was altered")
}
