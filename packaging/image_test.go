//go:build linux

package packaging

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// It leaves its archive in dist, as `make image` does for anyone. A test in the virtual machine runs the image under Docker.
func TestMakeImage(t *testing.T) {
	expect.FullRun(t)
	need(t, "../node_modules/preact", "buildah", "make", "git", "npm")
	storage := t.TempDir()
	ownStorage := []string{"--storage-driver=vfs", "--root=" + filepath.Join(storage, "root"), "--runroot=" + filepath.Join(storage, "run")}
	engine := func(args ...string) string {
		return strings.TrimSpace(run(t, storage, nil, "buildah", slices.Concat(ownStorage, args)...))
	}
	run(t, "..", nil, "make", "image", "ENGINE=buildah "+strings.Join(ownStorage, " "))
	container := engine("from", "--pull-never", "dyetrace")
	defer engine("rm", container)

	help := engine("run", "--isolation=chroot", container, "/usr/bin/dyetrace", "serve", "--help")
	expect.Contains(t, "the program's help", help, "--domain")
	root := engine("mount", container)
	expect.Contains(t, "the notices", read(t, root, "usr/share/doc/dyetrace/THIRD-PARTY-NOTICES.txt"), "== Go go1.")

	letsEncryptRoot := read(t, "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt")
	expect.Equal(t, "Let's Encrypt is trusted", strings.Contains(read(t, root, "etc/ssl/certs/ca-certificates.crt"), letsEncryptRoot), true)
}
