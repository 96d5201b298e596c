package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// Format and Version mark the manifests that are written. Fields may be added within a version.
// Version 1 is read in the same way. It differs only in that it never holds a run on a real network.
const (
	Format  = "dyetrace-lab-bundle"
	Version = 2
)

// Manifest lists a bundle's files. It shows damage, not who made them.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Complete is false until the run has done all that it planned.
	Complete bool   `json:"complete"`
	Files    []File `json:"files"`
}

// File is a path below the bundle's folder, with forward slashes.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Packed is set if the file is stored with gzip. Its size and hash are then those of the stored file.
	Packed bool `json:"packed,omitempty"`
}

// Bundle gives out only files that match the manifest.
type Bundle struct {
	Manifest
	files   fs.FS
	listed  map[string]File
	checked map[string]error

	scenarios   []string
	repetitions map[string]int
}

// These bound the work that a forged manifest, or a folder name in it, can cause.
const (
	maxManifest    = 256 << 20
	maxRepetitions = 10_000
)

// maxRecord is for any file but a capture, since those are read into memory. The longest repetition logs about half as much.
const maxRecord = 512 << 20

// Open reads a bundle's manifest.
func Open(files fs.FS) (*Bundle, error) {
	b := &Bundle{files: files, listed: map[string]File{}, checked: map[string]error{}, repetitions: map[string]int{}}
	if err := checkRegular(files, ManifestFile); err != nil {
		return nil, err
	}
	if info, err := fs.Stat(files, ManifestFile); err == nil && info.Size() > maxManifest {
		return nil, fmt.Errorf("%s is larger than %d MiB, which no run comes near", ManifestFile, maxManifest>>20)
	}
	content, err := fs.ReadFile(files, ManifestFile)
	if err != nil {
		return nil, err
	}
	// A later version may give its other fields new types, so these two are heard first.
	err = json.Unmarshal(content, &b.Manifest)
	switch {
	case b.Format == Format && b.Version > PackedVersion:
		return nil, fmt.Errorf("the bundle has version %d, and this release reads up to version %d", b.Version, PackedVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", ManifestFile, err)
	case b.Format != Format || b.Version < 1:
		return nil, fmt.Errorf("%s is not that of a dyetrace lab bundle", ManifestFile)
	}
	for _, file := range b.Files {
		_, twice := b.listed[file.Path]
		_, storedTwice := b.listed[file.StoredPath()]
		if twice || storedTwice || !fs.ValidPath(file.Path) {
			return nil, fmt.Errorf("%s lists %q twice, or outside the bundle", ManifestFile, file.Path)
		}
		b.listed[file.Path] = file
		b.listed[file.StoredPath()] = file
		b.noteFolder(file.Path)
	}
	return b, nil
}

// checkRegular keeps a pipe from blocking the reader, and a link from leading it away.
func checkRegular(files fs.FS, path string) error {
	info, err := fs.Lstat(files, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing", path)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	return err
}

// describe fills in a file's size and hash.
func describe(files fs.FS, named File) (File, error) {
	if err := checkRegular(files, named.StoredPath()); err != nil {
		return File{}, err
	}
	file, err := files.Open(named.StoredPath())
	if err != nil {
		return File{}, err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return File{named.Path, size, hex.EncodeToString(hash.Sum(nil)), named.Packed}, err
}

func (b *Bundle) check(path string) error {
	if err, done := b.checked[path]; done {
		return err
	}
	b.checked[path] = b.compare(path)
	return b.checked[path]
}

// compare looks at the size first, so that a huge wrong file is not read.
func (b *Bundle) compare(path string) error {
	want, listed := b.listed[path]
	if listed {
		path = want.StoredPath()
	}
	if err := checkRegular(b.files, path); err != nil {
		return err
	}
	info, err := fs.Stat(b.files, path)
	switch {
	case err != nil:
		return err
	case !listed:
		return fmt.Errorf("%s is not in the manifest", path)
	case info.Size() != want.Size:
		return fmt.Errorf("%s was altered: it has %d bytes, and the manifest says %d", path, info.Size(), want.Size)
	case info.Size() > maxRecord && !strings.HasSuffix(want.Path, ".pcapng"):
		return fmt.Errorf("%s is larger than %d MiB, which no run comes near", path, maxRecord>>20)
	}
	got, err := describe(b.files, want)
	if err == nil && !strings.EqualFold(got.SHA256, want.SHA256) {
		return fmt.Errorf("%s was altered: its SHA-256 is not the manifest's", path)
	}
	return err
}

// Damage names each file that is missing or altered, and in a complete bundle each
// repetition that the manifest leaves out.
func (b *Bundle) Damage() (damage []error) {
	for _, file := range b.Files {
		if err := b.check(file.Path); err != nil {
			damage = append(damage, err)
		}
	}
	found, _ := fs.Glob(b.files, "*/*/"+RepetitionFile)
	for _, path := range found {
		if _, listed := b.listed[path]; b.Complete && !listed {
			damage = append(damage, b.check(path))
		}
	}
	return damage
}

// Read calls read on a file that is intact. Its errors name the file.
func (b *Bundle) Read(path string, read func(io.Reader) error) error {
	if err := b.check(path); err != nil {
		return err
	}
	file, err := b.files.Open(b.listed[path].StoredPath())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	content, err := b.listed[path].unpack(file)
	if err == nil {
		err = read(content)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ReadJSON decodes a file that is intact.
func (b *Bundle) ReadJSON(path string, value any) error {
	return b.Read(path, func(r io.Reader) error { return json.NewDecoder(r).Decode(value) })
}

// Scenarios returns the ids that have a folder, in the manifest's order.
func (b *Bundle) Scenarios() []string { return b.scenarios }

// Repetitions returns the highest number that a scenario has a file under.
func (b *Bundle) Repetitions(scenario string) int { return b.repetitions[scenario] }

func (b *Bundle) noteFolder(path string) {
	parts := strings.Split(path, "/")
	if len(parts) == 3 {
		last, seen := b.repetitions[parts[0]]
		if !seen {
			b.scenarios = append(b.scenarios, parts[0])
		}
		number, _ := strconv.Atoi(parts[1])
		b.repetitions[parts[0]] = max(last, min(number, maxRepetitions))
	}
}
