package driver

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed shipped/*.toml
var shippedFiles embed.FS

// Names lists the drivers that ship with dyetrace.
func Names() []string {
	entries, _ := shippedFiles.ReadDir("shipped") // The folder is part of the program.
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".toml"))
	}
	return names
}

// UnknownError is a word that is neither a shipped driver nor a file.
type UnknownError struct{ Name string }

func (e *UnknownError) Error() string { return fmt.Sprintf("no driver is called %q", e.Name) }

// Text returns the file of a shipped driver.
func Text(name string) ([]byte, error) {
	if !slices.Contains(Names(), name) {
		return nil, &UnknownError{name}
	}
	return shippedFiles.ReadFile("shipped/" + name + ".toml")
}

// Shipped returns a shipped driver as it is written, without its inputs.
func Shipped(name string) (*Driver, error) {
	text, err := Text(name)
	if err != nil {
		return nil, err
	}
	d := &Driver{Dir: "/"}
	return d, toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(d)
}

// Open returns the shipped driver of that name, or else the one in that file, ready to run.
func Open(nameOrPath string, inputs Inputs) (*Driver, error) {
	name := strings.ToLower(nameOrPath)
	isShipped := slices.Contains(Names(), name)
	info, err := os.Stat(nameOrPath)
	isFile := err == nil && !info.IsDir()
	looksLikePath := strings.ContainsAny(nameOrPath, `./\`)
	switch {
	case isShipped && isFile:
		// Either guess could run commands that the user did not mean, as root.
		const both = "%[1]s is both a shipped driver and a file here: write ./%[1]s for the file, or run from another folder"
		return nil, fmt.Errorf(both, nameOrPath)
	case isFile || looksLikePath:
		return readFile(nameOrPath, inputs)
	case isShipped && runtime.GOOS != "linux":
		return nil, fmt.Errorf("the shipped driver %s is for Linux", name)
	}
	d, err := Shipped(name)
	if err != nil {
		return nil, err
	}
	return d, d.take(inputs)
}

// UntriedWarning is the sentence for a driver that is Untried.
func (d *Driver) UntriedWarning() string {
	return "The driver for " + d.App + " is untried: it was written from its maker's source, and never run with the app."
}
