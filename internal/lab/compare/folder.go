package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"dyetrace/internal/files/textfile"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/terminal"
)

// PageFromBundle is the way back to the table from a bundle's report.
const PageFromBundle = "../../" + PageFile

// These are the contents of a comparison's folder.
const (
	PageFile      = "comparison.html"
	JSONFile      = "comparison.json"
	BundlesFolder = "bundles"
	// EarlierFolder takes each bundle that a new run replaces, so that no evidence is lost.
	EarlierFolder = "earlier"
	stateFile     = "state.json"
)

const (
	stateFormat  = "dyetrace-lab-comparison-state"
	stateVersion = 1
)

// state says which job each bundle belongs to. Whether that job is done is for the bundle's own manifest to say.
type state struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Fingerprints has one for each folder in BundlesFolder.
	Fingerprints map[string]string `json:"fingerprints"`
}

// Folder holds a comparison. Only its owner can read it, since its bundles hold real addresses.
type Folder struct {
	dir   string
	state state
	// locked is held open for as long as the folder is in use.
	locked *os.File
}

// OpenFolder takes a folder that is new, empty or an earlier comparison's. No other comparison can use it until it is closed.
func OpenFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	locked, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, locked: locked, state: state{Format: stateFormat, Version: stateVersion}}
	for _, step := range []func() error{f.lock, f.readState, f.makePrivate, f.writeState} {
		if err := step(); err != nil {
			f.Close()
			return nil, err
		}
	}
	return f, nil
}

// Close lets another comparison use the folder.
func (f *Folder) Close() { _ = f.locked.Close() }

func (f *Folder) makePrivate() error { return os.Chmod(f.dir, 0o700) }

func (f *Folder) readState() error {
	file := filepath.Join(f.dir, stateFile)
	content, err := textfile.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		f.state.Fingerprints = map[string]string{}
		return f.checkEmpty()
	}
	if err != nil {
		return err
	}
	// A later version may give its other fields new types, so the version is heard first.
	var found state
	err = json.Unmarshal(content, &found)
	switch {
	case found.Format == stateFormat && found.Version > stateVersion:
		return fmt.Errorf("%s has version %d, and this release reads up to version %d", file, found.Version, stateVersion)
	case err != nil || found.Format != stateFormat || found.Fingerprints == nil:
		return fmt.Errorf("%s is damaged, or is not a comparison's", file)
	}
	f.state = found
	return nil
}

// checkEmpty overlooks the draft that is left if the first state is killed while it is being written.
func (f *Folder) checkEmpty() error {
	entries, err := os.ReadDir(f.dir)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !strings.HasPrefix(entry.Name(), ".new-") }) {
		return fmt.Errorf("%s is not empty, and holds no comparison", f.dir)
	}
	return err
}

func (f *Folder) writeState() error { return f.writeJSON(stateFile, f.state) }

func (f *Folder) writeJSON(name string, value any) error {
	content, err := terminal.JSON(value, "  ")
	if err != nil {
		return err
	}
	return textfile.Replace(filepath.Join(f.dir, name), append(content, '\n'), 0o600)
}

// bundlePath is from the comparison's folder, with forward slashes.
func (e Entry) bundlePath() string { return path.Join(BundlesFolder, folderName(e.Name)) }

func (f *Folder) bundleDir(entry Entry) string { return filepath.Join(f.dir, entry.bundlePath()) }

// openBundle returns nil unless there is a bundle of exactly this entry's job.
func (f *Folder) openBundle(entry Entry) *bundle.Bundle {
	if f.state.Fingerprints[folderName(entry.Name)] != entry.Fingerprint {
		return nil
	}
	opened, err := bundle.Open(os.DirFS(f.bundleDir(entry)))
	if err != nil {
		return nil
	}
	return opened
}

// Pending returns the entries that lack a complete and intact bundle.
func (f *Folder) Pending(entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool {
		opened := f.openBundle(entry)
		return opened != nil && opened.Complete && len(opened.Damage()) == 0
	})
}

// begin makes an empty folder for the entry's bundle. The old bundle goes before the new fingerprint is written, so that
// a kill between any two steps cannot leave the one under the other.
func (f *Folder) begin(entry Entry) error {
	if err := f.setAside(entry); err != nil {
		return err
	}
	f.state.Fingerprints[folderName(entry.Name)] = entry.Fingerprint
	if err := f.writeState(); err != nil {
		return err
	}
	return os.MkdirAll(f.bundleDir(entry), 0o700)
}

func (f *Folder) setAside(entry Entry) error {
	if _, err := os.Lstat(f.bundleDir(entry)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	earlier := filepath.Join(f.dir, EarlierFolder)
	if err := os.MkdirAll(earlier, 0o700); err != nil {
		return err
	}
	for number := 1; ; number++ {
		target := filepath.Join(earlier, fmt.Sprintf("%s-%d", folderName(entry.Name), number))
		if _, err := os.Lstat(target); err != nil {
			return os.Rename(f.bundleDir(entry), target)
		}
	}
}

// Save writes the table as a page and as JSON.
func (f *Folder) Save(table Table) error {
	var page bytes.Buffer
	if err := table.WriteHTML(&page); err != nil {
		return err
	}
	return errors.Join(textfile.Replace(filepath.Join(f.dir, PageFile), page.Bytes(), 0o600), f.writeJSON(JSONFile, table))
}
