// Package browser runs the lab's probe page in real browsers. They are started as a
// person would start them, with no driver, since drivers change WebRTC's settings.
package browser

import (
	"fmt"
	"os/exec"
)

// The browsers.
const (
	Chromium = "chromium"
	Firefox  = "firefox"
)

// Names returns them all.
func Names() []string { return []string{Chromium, Firefox} }

var programs = map[string][]string{
	Chromium: {"chromium", "chromium-browser", "google-chrome"},
	Firefox:  {"firefox-esr", "firefox"},
}

// Find returns the path of a browser.
func Find(name string) (string, error) {
	for _, program := range programs[name] {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH", name)
}
