package site

import (
	"fmt"
	"io/fs"
	"net/http"
	"path"

	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/server/routing"
	"dyetrace/web"
)

// contentTypes replaces the system's own table, which on Windows can call a script plain text.
var contentTypes = map[string]string{
	".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// assetCompression is a high level of gzip, since each file is compressed only once.
const assetCompression = 8

type asset struct {
	version        string
	plain, gzipped []byte
	// brotli is nil for a small file.
	brotli []byte
}

// assets holds the page's files by name.
type assets map[string]asset

func loadAssets() (assets, error) {
	entries, err := fs.ReadDir(web.Dist, "dist")
	if err != nil {
		return nil, err
	}
	all := assets{}
	writer := newGzipWriter(assetCompression)
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".br" {
			continue
		}
		content, err := fs.ReadFile(web.Dist, "dist/"+entry.Name())
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", entry.Name(), err)
		}
		brotli, _ := fs.ReadFile(web.Dist, "dist/"+entry.Name()+".br")
		all[entry.Name()] = asset{wire.Hash(string(content))[:12], content, compress(writer, content), brotli}
	}
	return all, nil
}

// URL returns a file's URL. It changes with the file's content, so browsers may cache the file for good.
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
	if name == "session.js" {
		// This worker connects to the server's IPv6 address, and a policy has no way to name one.
		w.Header().Set("Content-Security-Policy", "default-src 'none'; connect-src https://*:*")
	}
	w.Header().Set("Vary", "Accept-Encoding")
	body := file.plain
	switch {
	case file.brotli != nil && accepts(r, "br"):
		w.Header().Set("Content-Encoding", "br")
		body = file.brotli
	case accepts(r, "gzip"):
		w.Header().Set("Content-Encoding", "gzip")
		body = file.gzipped
	}
	routing.Send(w, http.StatusOK, contentTypes[path.Ext(name)], body)
	return nil
}
