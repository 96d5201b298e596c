package inspect

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"dyetrace/internal/expect"
)

func TestASavedFileEndsWhenTheCommandIsStopped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "capture")
	expect.NoError(t, os.WriteFile(path, []byte("read, and left unread"), 0o600))
	file, err := os.Open(path)
	expect.NoError(t, err)
	defer func() { _ = file.Close() }()
	ctx, stop := context.WithCancel(t.Context())
	input := readUntilStopped(ctx, file, nil)

	start := make([]byte, 4)
	_, err = io.ReadFull(input, start)
	expect.NoError(t, err)
	stop()
	rest, err := io.ReadAll(input)
	expect.NoError(t, err)
	expect.Equal(t, "what was read", string(start)+string(rest), "read")
}
