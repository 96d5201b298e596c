// Command imageroot writes the files of the container image as a tar archive, to standard output.
//
// An archive can give a file an owner and a capability without root, so the Dockerfile needs no base image in which to run setcap.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// imageUser is the user in the Dockerfile.
const imageUser = 65532

type entry struct {
	header  tar.Header
	content []byte
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: imageroot BINARY LICENCE...")
	}
	entries, err := imageEntries(os.Args[1], os.Args[2:])
	if err != nil {
		log.Fatal(err)
	}
	if err := writeArchive(os.Stdout, entries); err != nil {
		log.Fatal(err)
	}
}

func imageEntries(binaryPath string, licencePaths []string) ([]entry, error) {
	program, err := os.ReadFile(binaryPath)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, name := range []string{
		"etc", "etc/ssl", "etc/ssl/certs", "usr", "usr/bin", "usr/share", "usr/share/doc", "usr/share/doc/dyetrace", "var", "var/lib",
	} {
		entries = append(entries, entry{header: tar.Header{Name: name + "/", Mode: 0o755}})
	}
	entries = append(entries,
		entry{header: tar.Header{Name: "var/lib/dyetrace/", Mode: 0o755, Uid: imageUser, Gid: imageUser}},
		entry{tar.Header{Name: "usr/bin/dyetrace", Mode: 0o755, PAXRecords: mayBindLowPorts()}, program},
		entry{tar.Header{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644}, publicAuthorities()},
	)
	for _, path := range licencePaths {
		licence, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{tar.Header{Name: "usr/share/doc/dyetrace/" + filepath.Base(path), Mode: 0o644}, licence})
	}
	return entries, nil
}

// mayBindLowPorts is what `setcap cap_net_bind_service=+ep` writes. On the host's network, a user gets ports below 1024 only this way.
func mayBindLowPorts() map[string]string {
	const (
		revision2      = 0x02000000
		effective      = 1
		netBindService = 1 << 10
	)
	value := make([]byte, 20)
	binary.LittleEndian.PutUint32(value, revision2|effective)
	binary.LittleEndian.PutUint32(value[4:], netBindService)
	return map[string]string{"SCHILY.xattr.security.capability": string(value)}
}

// publicAuthorities returns Mozilla's roots. The building machine's own list may hold private authorities, which must not be shipped.
func publicAuthorities() []byte {
	list := bytes.NewBufferString("The root certificates of Mozilla's NSS, under the Mozilla Public License 2.0.\n")
	for root := range bundle.Roots() {
		// A file of certificates cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			list.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}))
		}
	}
	return list.Bytes()
}

func writeArchive(destination io.Writer, entries []entry) error {
	archive := tar.NewWriter(destination)
	for _, file := range entries {
		file.header.Size = int64(len(file.content))
		file.header.ModTime = time.Unix(0, 0)
		if err := archive.WriteHeader(&file.header); err != nil {
			return fmt.Errorf("%s: %w", file.header.Name, err)
		}
		if _, err := archive.Write(file.content); err != nil {
			return fmt.Errorf("%s: %w", file.header.Name, err)
		}
	}
	return archive.Close()
}
