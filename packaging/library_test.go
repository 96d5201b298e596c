//go:build linux

package packaging

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// It follows the manual, but with the modules that are already on this machine.
func TestTheLibraryFromAnotherModule(t *testing.T) {
	need(t, "../go.sum", "bash")
	checkout, err := filepath.Abs("..")
	expect.NoError(t, err)
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(read(t, "../docs/library.md"))[1]
	}
	module := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(block("go")), 0o644))
	expect.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), []byte(read(t, "../go.sum")), 0o644))
	offline := []string{"GOPROXY=off", "GOSUMDB=off"}
	run(t, module, offline, "bash", "-ec", strings.ReplaceAll(block("sh"), "../dyetrace", checkout))

	var linked []string
	buildInfo := run(t, module, nil, "go", "version", "-m", "myserver")
	for _, dependency := range regexp.MustCompile(`\tdep\t(\S+)`).FindAllStringSubmatch(buildInfo, -1) {
		linked = append(linked, dependency[1])
	}
	expect.Equal(t, "the modules in the program", slices.Sorted(slices.Values(linked)),
		[]string{"dyetrace", "golang.org/x/crypto", "golang.org/x/net", "golang.org/x/sys", "golang.org/x/text"})
}
