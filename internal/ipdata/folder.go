package ipdata

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipdata/source"
)

const listsFolder = "lists"

// listKinds are the names that an operator's list can start with.
var listKinds = []evidence.Kind{
	evidence.KindVPN, evidence.KindProxy, evidence.KindTor, evidence.KindHosting,
	evidence.KindRelay, evidence.KindResidentialProxy, evidence.KindISP,
}

// spelling writes a kind as a sentence does.
var spelling = strings.NewReplacer("vpn", "VPN", "isp", "ISP", "tor", "Tor", "-", " ")

// Reload takes in the files that are new or changed, and drops those that are gone.
// It returns the names of those it could read, and the problems that are new.
func (d *Data) Reload() (loaded []string, problems []error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	files := slices.Concat(d.ownDatabases(), d.ownLists(), d.downloads())
	for i, f := range files {
		if known := slices.IndexFunc(d.files, f.same); known >= 0 {
			files[i] = d.files[known]
			continue
		}
		if f.problem == nil {
			f.problem = f.load()
		}
		if f.problem != nil {
			problems = append(problems, fmt.Errorf("%s: %w", f.path, f.problem))
		}
		if f.usable() {
			loaded = append(loaded, f.name)
		}
	}
	slices.SortStableFunc(files, func(a, b *file) int {
		switch {
		case a.own && b.own:
			return b.date.Compare(a.date)
		case a.own:
			return -1
		case b.own:
			return 1
		}
		return 0
	})
	if err := d.swap(files); err != nil {
		problems = append(problems, err)
	}
	return loaded, problems
}

// Close releases the files. Later look-ups find no data.
func (d *Data) Close() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	return d.swap(nil)
}

func (d *Data) swap(files []*file) (err error) {
	d.mu.Lock()
	old := d.files
	if d.neighbours == nil || !slices.Equal(old, files) {
		d.neighbours = lazyNeighbours(files)
	}
	d.files = files
	d.mu.Unlock()
	for _, f := range old {
		if f.db != nil && !slices.Contains(files, f) {
			err = errors.Join(err, f.db.reader.Close())
		}
	}
	return err
}

// found describes a file without reading it.
func found(path, name string) *file {
	f := &file{path: path, name: name, title: "this site's own data", own: true}
	f.info, f.problem = os.Stat(path)
	if f.problem == nil {
		f.date = f.info.ModTime()
		if !f.info.Mode().IsRegular() {
			f.problem = errors.New("is not a file")
		}
	}
	return f
}

// visible lists a folder without hidden files and editors' backups. A folder that
// cannot be read comes back as a file with that problem.
func visible(dir string) (names []string, failed []*file) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		failed = []*file{{path: dir, name: filepath.Base(dir), own: true, problem: err}}
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "~") {
			names = append(names, name)
		}
	}
	return names, failed
}

func (d *Data) ownDatabases() []*file {
	names, files := visible(d.dir)
	for _, name := range names {
		path := filepath.Join(d.dir, name)
		lower := strings.ToLower(name)
		switch {
		case strings.HasSuffix(lower, ".mmdb"):
			files = append(files, found(path, name))
		case strings.HasSuffix(lower, ".mmdb.gz") && !slices.Contains(names, name[:len(name)-len(".gz")]):
			f := found(path, name)
			f.problem = fmt.Errorf("%s is compressed: unpack it with gunzip", name)
			files = append(files, f)
		}
	}
	return files
}

func (d *Data) ownLists() []*file {
	names, files := visible(filepath.Join(d.dir, listsFolder))
	for _, name := range names {
		f := found(filepath.Join(d.dir, listsFolder, name), listsFolder+"/"+name)
		f.format = source.List
		lower := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		for _, kind := range listKinds {
			if strings.HasSuffix(lower, ".txt") && (strings.HasPrefix(lower, string(kind)+".") || strings.HasPrefix(lower, string(kind)+"-")) {
				f.kind = kind
				f.title = "this site's own " + spelling.Replace(string(kind)) + " list"
			}
		}
		if f.kind == "" {
			f.problem = fmt.Errorf("is not used: name a list KIND.txt or KIND-anything.txt, where KIND is one of %s",
				strings.Trim(fmt.Sprint(listKinds), "[]"))
		}
		files = append(files, f)
	}
	return files
}

func (d *Data) downloads() (files []*file) {
	for _, s := range d.sources {
		// A second try, for a copy that an update replaced between listing and opening it.
		for range 2 {
			copies := s.Copies(d.dir)
			if s.Off() || len(copies) == 0 {
				break
			}
			if f := download(s, copies[0]); !errors.Is(f.problem, fs.ErrNotExist) {
				files = append(files, f)
				break
			}
		}
	}
	return files
}

func download(s source.Source, c source.Copy) *file {
	f := found(c.Path, s.Name)
	f.own = false
	f.title = s.Title
	f.date = c.Published
	f.isDatedByDownload = c.Published.Equal(c.Fetched)
	f.format = s.Format
	f.kind = s.Kind
	f.operator = s.Operator
	f.wholeNetworks = s.WholeNetworks
	f.checkedSize = c.Size
	return f
}
