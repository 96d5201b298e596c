//go:build linux

// Package packaging tests the ways in which people get the program.
package packaging

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// need skips the test without a program or a file, unless E2E_REQUIRED is set.
func need(t *testing.T, file string, programs ...string) {
	t.Helper()
	t.Parallel()
	_, err := os.Stat(file)
	for _, program := range programs {
		if _, missing := exec.LookPath(program); missing != nil {
			err = missing
		}
	}
	if (err != nil || testing.Short()) && os.Getenv("E2E_REQUIRED") == "" {
		t.Skip("-short was given, or: ", err)
	}
	expect.NoError(t, err)
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	expect.NoError(t, err)
	return string(content)
}

func get(t *testing.T, url string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	expect.NoError(t, err)
	request.Header.Set("Accept", "text/html")
	response, err := http.DefaultClient.Do(request)
	expect.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	expect.NoError(t, err)
	expect.Equal(t, url, response.StatusCode, http.StatusOK)
	return string(body)
}

// servesPage runs a command in an empty folder, and returns the script of the page that it serves.
func servesPage(t *testing.T, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(
		t.Context(),
		program,
		append(args, "--offline", "--data-dir", "data", "--http", "127.0.0.1:0", "--https", "127.0.0.1:0", "--stun", "off")...)
	command.Dir, command.Env = t.TempDir(), []string{}
	stdout, err := command.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, command.Start())
	defer func() {
		expect.NoError(t, command.Process.Signal(os.Interrupt))
		expect.NoError(t, command.Wait())
	}()
	var url string
	_, err = fmt.Fscanln(stdout, &url)
	expect.NoError(t, err)
	script := regexp.MustCompile(`/assets/app[^"]*\.js[^"]*`).FindString(get(t, url))
	if script == "" {
		t.Fatal("the page has no script")
	}
	return get(t, url+script)
}

func TestDebianPackage(t *testing.T) {
	need(t, "../node_modules/preact", "dpkg-deb", "git", "npm")
	out, root := t.TempDir(), t.TempDir()
	run(t, "..", nil, "scripts/dist.sh", out, "linux/"+runtime.GOARCH)
	run(t, out, nil, "sha256sum", "--check", "SHA256SUMS")
	run(t, out, nil, "sh", "-c", `dpkg-deb --extract dyetrace_*.deb "$1"`, "-", root)

	unit := read(t, root, "lib/systemd/system/dyetrace.service")
	expect.Contains(t, "the unit", unit, "\nDynamicUser=yes\n")
	if _, err := exec.LookPath("systemd-analyze"); err == nil {
		for _, name := range []string{"dyetrace.service", "dyetrace-monitor.service"} {
			moved := filepath.Join(out, name) // it looks for the program
			content := strings.Replace(read(t, root, "lib/systemd/system", name), "ExecStart=", "ExecStart="+root, 1)
			expect.NoError(t, os.WriteFile(moved, []byte(content), 0o644))
			expect.Lacks(t, "what systemd says", run(t, out, nil, "systemd-analyze", "verify", "--man=no", moved), name)
		}
	}
	start := strings.Fields(strings.ReplaceAll(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unit)[1], " /", " "+root+"/"))
	expect.Equal(t, "the script is the page's", servesPage(t, root+start[0], start[1:]...) == read(t, "../web/dist/app.js"), true)

	pages, err := filepath.Glob(filepath.Join(root, "usr/share/doc/dyetrace/*.md"))
	expect.NoError(t, err)
	images := regexp.MustCompile(`!\[[^]]*\]\(([^)]+)\)`).FindAllStringSubmatch(run(t, root, nil, "cat", pages...), -1)
	expect.Equal(t, "the manual shows images", len(images) > 0, true)
	for _, image := range images {
		_, err := os.Stat(filepath.Join(root, "usr/share/doc/dyetrace", image[1]))
		expect.NoError(t, err)
	}

	notices := read(t, root, "usr/share/doc/dyetrace/THIRD-PARTY-NOTICES.txt")
	expect.Contains(t, "the notices", notices, "== Go go1.", "== github.com/caddyserver/certmagic v", "== preact ",
		"Permission is hereby granted")
	buildInfo := run(t, root, nil, "go", "version", "-m", "usr/bin/dyetrace")
	for _, module := range regexp.MustCompile(`\tdep\t(\S+)\t(\S+)`).FindAllStringSubmatch(buildInfo, -1) {
		expect.Equal(t, "a notice for "+module[1], strings.Contains(notices, "== "+module[1]+" "+module[2]+"\n"), true)
	}
}

// It builds the last commit, as a user's clone would.
func TestGoInstallNeedsNoNode(t *testing.T) {
	need(t, "../.git", "git")
	checkout, err := filepath.Abs("..")
	expect.NoError(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, nil, "git", "clone", "--quiet", "--depth=1", "file://"+checkout, ".")
	for _, program := range []string{"go", "git"} {
		path, err := exec.LookPath(program)
		expect.NoError(t, err)
		expect.NoError(t, os.Symlink(path, filepath.Join(bin, program)))
	}
	run(t, clone, []string{"PATH=" + bin, "GOBIN=" + bin, "CGO_ENABLED=0"}, "go", "install", "./cmd/dyetrace")
	script := read(t, clone, "web/dist/app.js")
	expect.NoError(t, os.RemoveAll(clone))
	expect.Equal(t, "the script is the page's", servesPage(t, filepath.Join(bin, "dyetrace"), "serve") == script, true)
}
