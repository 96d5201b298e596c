// Package reportfile saves the lab's reports as files. A report replaces an earlier report of its kind, and no other file.
package reportfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"dyetrace/internal/files/ownership"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/terminal"
)

// Kind is one way to write a result to a file.
type Kind struct {
	// FileName is the report's name in a bundle's folder.
	FileName string
	write    func(w io.Writer, result judge.Result, pathToBundle string) error
	// beginning matches a report of this kind, whichever release wrote it.
	beginning *regexp.Regexp
}

// These are the kinds of report.
var (
	HTML = Kind{
		FileName:  "report.html",
		write:     report.HTMLElsewhere,
		beginning: regexp.MustCompile(`(?s)^<!doctype html>.* · dyetrace lab</title>.*<p class="eyebrow">dyetrace lab</p>`),
	}
	JUnit = Kind{
		FileName:  "junit.xml",
		write:     writeJUnit,
		beginning: regexp.MustCompile(`^<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="dyetrace lab`),
	}
	JSON = Kind{
		FileName:  "result.json",
		write:     writeJSON,
		beginning: regexp.MustCompile(`^\{\s*"format": "` + judge.Format + `"`),
	}
)

// Kinds returns every kind of report.
func Kinds() []Kind {
	return []Kind{HTML, JUnit, JSON}
}

// KindsInComparison returns every kind for a bundle of a comparison. The path leads from the bundle to the comparison's table.
func KindsInComparison(pathToTable string) []Kind {
	linked := HTML
	linked.write = func(w io.Writer, result judge.Result, _ string) error {
		return report.ComparedHTML(w, result, pathToTable)
	}
	return []Kind{linked, JUnit, JSON}
}

func writeJUnit(w io.Writer, result judge.Result, _ string) error { return report.JUnit(w, result) }

func writeJSON(w io.Writer, result judge.Result, _ string) error {
	content, err := terminal.JSON(result, "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(content, '\n'))
	return err
}

// isStream reports whether a path is a terminal, a pipe or the like, where writing loses nothing.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0
}

// MayReplace returns an error if path holds anything but an earlier report of this kind.
func (k Kind) MayReplace(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || isStream(path) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		beginning, err := readBeginning(path)
		if err != nil {
			return err
		}
		if len(beginning) == 0 || k.beginning.Match(beginning) {
			return nil
		}
	}
	return fmt.Errorf("%s is there already, and is not such a report of the lab", path)
}

func readBeginning(path string) ([]byte, error) {
	const longestBeginning = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, longestBeginning))
}

// SaveInBundle writes the report into a bundle's folder. The bundle may be a stranger's, so no link in it is followed.
func (k Kind) SaveInBundle(dir string, result judge.Result) error {
	path := filepath.Join(dir, k.FileName)
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so no report is written there", path)
	}
	return k.Save(path, dir, result)
}

// pathToBundle leads from a report to its bundle's folder. It is empty if nothing does, as from a pipe or another drive.
func pathToBundle(reportPath, bundleDir string) string {
	relative, err := filepath.Rel(resolve(filepath.Dir(reportPath)), resolve(bundleDir))
	if err != nil || isStream(reportPath) {
		return ""
	}
	return filepath.ToSlash(relative)
}

// Save writes the report of a bundle to a path. If it holds real addresses, only its owner can read it.
func (k Kind) Save(path, bundleDir string, result judge.Result) error {
	var content bytes.Buffer
	if err := errors.Join(k.MayReplace(path), k.write(&content, result, pathToBundle(path, bundleDir))); err != nil {
		return err
	}
	isPrivate := result.RealNetwork && !isStream(path)
	mode := fs.FileMode(0o644)
	if isPrivate {
		mode = 0o600
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	if isPrivate {
		// A file that was there before would otherwise keep its mode.
		err = file.Chmod(mode)
		ownership.GiveFileToSudoUser(file)
	}
	if err == nil {
		_, err = file.Write(content.Bytes())
	}
	if err != nil {
		// Half a report could be taken for a whole one.
		_ = file.Truncate(0)
	}
	return errors.Join(err, file.Close())
}

var evidenceEndings = []string{".json", ".csv", ".pcapng", ".nft"}

// CouldOverwriteEvidence reports whether a path is inside a bundle's folder, and named like a file of evidence.
func CouldOverwriteEvidence(path, bundleDir string) bool {
	relative, err := filepath.Rel(resolve(bundleDir), resolve(path))
	return err == nil && filepath.IsLocal(relative) && slices.Contains(evidenceEndings, filepath.Ext(relative))
}

// resolve makes a path absolute. It also follows links, if the file exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	absolute, _ := filepath.Abs(path)
	return absolute
}
