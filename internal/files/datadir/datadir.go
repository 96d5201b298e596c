// Package datadir looks after the data folder: where it is, which format it has,
// and how files get into it whole.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"dyetrace/internal/files/textfile"
)

// The folder's layout has the version that formatFile holds. A folder without
// that file, such as one that an operator filled with mmdb files, has version 1.
// So does one in which that file is damaged.
const (
	formatFile = "FORMAT"
	format     = "1"
)

// Dir is the path of a data folder, which need not exist until it is written to.
type Dir string

// Default returns the system's usual place for a user's application data.
func Default() (Dir, error) {
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		base, err := os.UserConfigDir()
		return Dir(filepath.Join(base, "dyetrace")), err
	}
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "dyetrace")), nil
	}
	home, err := os.UserHomeDir()
	// A service of systemd may have no home. Its unit then names a folder with StateDirectory, or several.
	serviceFolders := filepath.SplitList(os.Getenv("STATE_DIRECTORY"))
	if err != nil && len(serviceFolders) > 0 {
		return Dir(serviceFolders[0]), nil
	}
	return Dir(filepath.Join(home, ".local", "share", "dyetrace")), err
}

// Check refuses a folder whose format this release does not know.
func (d Dir) Check() error {
	if info, err := os.Stat(string(d)); err == nil && !info.IsDir() {
		return fmt.Errorf("the data folder %s is a file", d)
	}
	stated, err := d.statedFormat()
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("read the data folder: %w", err)
	}
	if formatNumber.MatchString(stated) && stated != format {
		return fmt.Errorf("the data folder %s has format %q, and this release reads format %s", d, stated, format)
	}
	return nil
}

// formatNumber matches a version that another release may have written. Anything else in formatFile is damage, and
// says nothing about the folder.
var formatNumber = regexp.MustCompile(`^[1-9][0-9.]{0,9}$`)

// statedFormat returns the first word of formatFile. It treats zero bytes as blanks, since a crash may leave them.
func (d Dir) statedFormat() (string, error) {
	const longest = 1 << 20
	content, err := textfile.ReadUpTo(d.Path(formatFile), longest)
	words := strings.Fields(strings.ReplaceAll(string(content), "\x00", " "))
	if len(words) == 0 {
		return "", err
	}
	return words[0], nil
}

// Path returns the full path of a name, which uses forward slashes.
func (d Dir) Path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// Read returns one of the folder's own small files.
func (d Dir) Read(name string) ([]byte, error) {
	return textfile.ReadBytes(d.Path(name), textfile.MaxSize)
}

// Write replaces a file in one step, so that no reader and no crash sees half of it.
func (d Dir) Write(name string, content []byte, mode fs.FileMode) error {
	if name != formatFile {
		if err := d.markFormat(); err != nil {
			return err
		}
	}
	path := d.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return textfile.Replace(path, content, mode)
}

// MakePrivate makes a folder that only its owner can enter.
func (d Dir) MakePrivate(name string) error {
	if err := d.markFormat(); err != nil {
		return err
	}
	return os.MkdirAll(d.Path(name), 0o700)
}

// markFormat writes formatFile if it is missing or blank. It leaves any other content alone, since that may be
// somebody else's.
func (d Dir) markFormat() error {
	stated, err := d.statedFormat()
	isBlank := err == nil && stated == ""
	if !isBlank && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return d.Write(formatFile, []byte(format+"\n"), 0o644)
}
