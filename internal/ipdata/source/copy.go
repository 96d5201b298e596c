package source

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Folder holds the downloads, inside the data folder and apart from the operator's files.
const Folder = "downloads"

const (
	copyVersion = "v1"
	stampLayout = "20060102T150405Z"
)

// Copy is one checked download of a source. All that is known about it is in its
// file's name, so one rename publishes it whole, and copying the folder does not
// make it look new. Each download gets a new name, since Windows cannot replace a
// file that a server has mapped.
type Copy struct {
	Path      string
	Fetched   time.Time
	Published time.Time // as the publisher gave it, or else Fetched
	origin    string
}

// From reports whether the copy came from this URL.
func (c Copy) From(url string) bool { return c.origin == origin(url) }

func origin(url string) string {
	sum := sha256.Sum256([]byte(url))
	return hex.EncodeToString(sum[:4])
}

func (s Source) extension() string {
	if s.IsMMDB() {
		return ".mmdb"
	}
	return ".txt"
}

// NewPath returns where to keep a download.
func (s Source) NewPath(dataDir, url string, fetched, published time.Time) string {
	parts := []string{s.Name, copyVersion, fetched.UTC().Format(stampLayout), published.UTC().Format(stampLayout), origin(url)}
	return filepath.Join(dataDir, Folder, strings.Join(parts, "_")+s.extension())
}

// Copies returns the source's downloads, newest first. Files of other names are not ours.
func (s Source) Copies(dataDir string) (copies []Copy) {
	entries, _ := os.ReadDir(filepath.Join(dataDir, Folder)) // no folder, no copies
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), s.extension())
		parts := strings.Split(name, "_")
		if !ok || len(parts) != 5 || parts[0] != s.Name || parts[1] != copyVersion {
			continue
		}
		fetched, fetchedErr := time.Parse(stampLayout, parts[2])
		published, publishedErr := time.Parse(stampLayout, parts[3])
		if fetchedErr == nil && publishedErr == nil {
			copies = append([]Copy{{filepath.Join(dataDir, Folder, entry.Name()), fetched, published, parts[4]}}, copies...)
		}
	}
	return copies
}
