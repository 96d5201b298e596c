package bundle

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
)

// Writer fills a folder. Files count from the next Commit on, so however a run ends,
// what the manifest lists is whole.
type Writer struct {
	root     *os.Root
	manifest Manifest
	packs    bool

	mu      sync.Mutex // guards pending
	pending []File
}

// NewWriter starts a bundle in an empty folder.
func NewWriter(root *os.Root) *Writer {
	return &Writer{root: root, manifest: Manifest{Format: Format, Version: Version}}
}

// Extend goes on with an intact bundle. What it adds changes the manifest, and so voids any review.
func Extend(root *os.Root) (*Writer, error) {
	b, err := Open(root.FS())
	if err != nil {
		return nil, err
	}
	return &Writer{root: root, manifest: b.Manifest}, errors.Join(b.Damage()...)
}

// WriteRun adds the run's file.
func (w *Writer) WriteRun(run Run) error { return w.WriteJSON(RunFile, run) }

// permit keeps the files of a private folder private too, so that a copy of one stays so.
func (w *Writer) permit(mode fs.FileMode) fs.FileMode {
	const others = 0o077
	info, err := w.root.Stat(".")
	if err != nil || info.Mode()&others == 0 {
		return mode &^ others
	}
	return mode
}

// FS returns the folder, for Open.
func (w *Writer) FS() fs.FS { return w.root.FS() }

// Create adds a file, which must be closed before the next Commit.
func (w *Writer) Create(name string) (io.WriteCloser, error) {
	if err := w.root.MkdirAll(path.Dir(name), w.permit(0o755)); err != nil {
		return nil, err
	}
	added := w.Entry(name)
	file, err := w.root.OpenFile(added.StoredPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, w.permit(0o644))
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, added)
	if added.Packed {
		return pack(file), nil
	}
	return file, nil
}

// Write adds a file with what write gives it.
func (w *Writer) Write(name string, write func(io.Writer) error) error {
	file, err := w.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// WriteJSON adds a file that holds a value.
func (w *Writer) WriteJSON(name string, value any) error {
	return w.Write(name, func(file io.Writer) error {
		encoder := json.NewEncoder(file)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	})
}

// Commit replaces the manifest, in one step, with one that lists every file so far.
func (w *Writer) Commit(complete bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.pending) > 0 {
		file, err := describe(w.FS(), w.pending[0])
		if err != nil {
			return err
		}
		w.manifest.Files = append(w.manifest.Files, file)
		w.pending = w.pending[1:]
	}
	w.manifest.Complete = complete
	content, err := json.MarshalIndent(w.manifest, "", "  ")
	if err != nil {
		return err
	}
	const draft = ManifestFile + ".new"
	if err := w.root.WriteFile(draft, append(content, '\n'), w.permit(0o644)); err != nil {
		_ = w.root.Remove(draft)
		return err
	}
	return w.root.Rename(draft, ManifestFile)
}
