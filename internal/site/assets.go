package site

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"dyetrace/internal/wire"
	"dyetrace/web"
)

// The system's own table is not used: on Windows it can call a script plain text.
var contentTypes = map[string]string{
	".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

type asset struct {
	version        string
	plain, gzipped []byte
}

// assets holds the page's files by name.
type assets map[string]asset

func loadAssets() (assets, error) {
	entries, err := fs.ReadDir(web.Dist, "dist")
	if err != nil {
		return nil, err
	}
	all := assets{}
	for _, entry := range entries {
		content, readErr := fs.ReadFile(web.Dist, "dist/"+entry.Name())
		var gzipped bytes.Buffer
		writer := gzip.NewWriter(&gzipped)
		_, writeErr := writer.Write(content)
		if err := errors.Join(readErr, writeErr, writer.Close()); err != nil {
			return nil, fmt.Errorf("load %s: %w", entry.Name(), err)
		}
		all[entry.Name()] = asset{wire.Hash(string(content))[:12], content, gzipped.Bytes()}
	}
	return all, nil
}

// URL changes with the file's content, so browsers may keep what it gives for good.
func (a assets) URL(name string) string { return "/assets/" + name + "?v=" + a[name].version }

func (a assets) serve(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	file, found := a[name]
	if !found {
		return errNoRoute
	}
	if r.URL.Query().Get("v") == file.version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	if name == "session.js" { // a worker that connects to the server's IPv6 address, which no policy can name
		w.Header().Set("Content-Security-Policy", "default-src 'none'; connect-src https://*:*")
	}
	w.Header().Set("Vary", "Accept-Encoding")
	body := file.plain
	if accepted := r.Header.Get("Accept-Encoding"); strings.Contains(accepted, "gzip") && !strings.Contains(accepted, "gzip;") {
		w.Header().Set("Content-Encoding", "gzip")
		body = file.gzipped
	}
	send(w, http.StatusOK, contentTypes[path.Ext(name)], body)
	return nil
}
