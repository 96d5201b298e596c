// Package attach adds to a bundle the evidence that only the device itself can give.
package attach

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"dyetrace/internal/device/system"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/lab/bundle"
)

// Files are the paths of what the operator saved. Any may be empty.
type Files struct {
	// Before and Connected hold what the device's own commands printed, without and with the VPN.
	Before, Connected []string
	// Tunnel holds captures of its tunnel's interface.
	Tunnel []string
	// TunnelIn holds more of them, in files that may have other interfaces too.
	TunnelIn []Source
}

// Add reads every file before it writes anything, so a bad one leaves the bundle as it was.
func Add(root *os.Root, files Files) error {
	out, err := bundle.Extend(root)
	if err != nil {
		return err
	}
	b, err := bundle.Open(root.FS())
	if err != nil {
		return err
	}
	var run bundle.Run
	earlier, err := b.Attachments()
	if err := errors.Join(err, b.ReadJSON(bundle.RunFile, &run)); err != nil {
		return err
	}
	if !run.ByPage() {
		return fmt.Errorf("the %s rig records the device itself, so there is nothing to attach", run.Rig)
	}

	number := len(earlier) + 1
	attachment := bundle.Attachment{Time: time.Now().UTC(), Tunnels: map[string]string{}}
	contents := map[string][]byte{}
	attachState := func(name string, paths []string) (*bundle.Snapshot, error) {
		if len(paths) == 0 {
			return nil, nil
		}
		state, text, err := ReadState(paths)
		contents[bundle.AttachedFile(number, "-"+name+".txt")] = text
		return state, err
	}
	attachment.Before, err = attachState("before", files.Before)
	if err != nil {
		return err
	}
	attachment.Connected, err = attachState("connected", files.Connected)
	if err != nil {
		return err
	}
	sources := slices.Clone(files.TunnelIn)
	for _, path := range files.Tunnel {
		sources = append(sources, Source{File: path})
	}
	captures, err := extractProbes(b, sources)
	if err != nil {
		return err
	}
	for folder, content := range captures {
		attachment.Tunnels[folder] = fmt.Sprintf("attached-%d.pcapng", number)
		contents[path.Join(folder, attachment.Tunnels[folder])] = content
	}

	for _, name := range slices.Sorted(maps.Keys(contents)) {
		_ = root.Remove(name) // An attempt that broke off may have left this file, which no manifest lists.
		if err := out.Write(name, func(w io.Writer) error {
			_, err := w.Write(contents[name])
			return err
		}); err != nil {
			return err
		}
	}
	_ = root.Remove(bundle.AttachedFile(number, ".json"))
	if err := out.WriteJSON(bundle.AttachedFile(number, ".json"), attachment); err != nil {
		return err
	}
	return out.Commit(b.Complete)
}

// ReadState returns what the files say of a device, and their text.
func ReadState(paths []string) (*bundle.Snapshot, []byte, error) {
	var text []byte
	for _, path := range paths {
		content, err := textfile.Read(path)
		if err != nil {
			return nil, nil, err
		}
		if _, err := system.Parse(string(content)); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
		text = append(append(text, content...), '\n')
	}
	snapshot, err := system.Parse(string(text))
	info, statErr := os.Stat(paths[0])
	if snapshot.Time.IsZero() && statErr == nil {
		snapshot.Time = info.ModTime().UTC()
	}
	snapshot.Text = nil // The text is stored beside the attachment.
	return &snapshot, text, err
}
