//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	packets "dyetrace/internal/capture"
	"dyetrace/internal/expect"
)

// recordedRun is runLab for a test that needs a real bundle only as its input. It judges the copy in testdata/NAME.zip.
// With E2E_RECORD set, it first runs the lab and replaces that copy.
func recordedRun(t *testing.T, name, flags string) labRun {
	t.Helper()
	path := filepath.Join("testdata", name+".zip")
	if os.Getenv("E2E_RECORD") != "" {
		saveRecording(t, runLab(t, flags).dir, path)
	}

	archive, err := zip.OpenReader(path)
	expect.NoError(t, err)
	dir := t.TempDir()
	expect.NoError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	run := labCommand(t, "judge", dir)
	run.dir = dir
	return run
}

func saveRecording(t *testing.T, from, path string) {
	t.Helper()
	dir := t.TempDir()
	expect.NoError(t, os.CopyFS(dir, os.DirFS(from)))
	captures, err := filepath.Glob(filepath.Join(dir, "*", "*", "*.pcapng"))
	expect.NoError(t, err)
	for _, file := range captures {
		blankCiphertext(t, file)
	}

	file, err := os.Create(path)
	expect.NoError(t, err)
	archive := zip.NewWriter(file)
	expect.NoError(t, errors.Join(archive.AddFS(os.DirFS(rehash(t, dir))), archive.Close(), file.Close()))
}

// blankCiphertext writes zeros over what WireGuard encrypted. Nothing reads those bytes, and they would not compress.
func blankCiphertext(t *testing.T, path string) {
	t.Helper()
	const wireGuardPort = 51820
	const longestHeaders = 20 + 40 + 8 + 16 // of the capture's link, IPv6, UDP and WireGuard
	content, err := os.ReadFile(path)
	expect.NoError(t, err)
	blanked := bytes.Clone(content)
	at := 0
	_, err = packets.Read(bytes.NewReader(content), func(packet packets.Packet) {
		at += bytes.Index(content[at:], packet.Data)
		isTunnelled := packet.Source.Port() == wireGuardPort || packet.Destination.Port() == wireGuardPort
		if isTunnelled && len(packet.Data) > longestHeaders {
			clear(blanked[at+longestHeaders : at+len(packet.Data)])
		}
		at += len(packet.Data)
	})
	expect.NoError(t, errors.Join(err, os.WriteFile(path, blanked, 0o600)))
}
