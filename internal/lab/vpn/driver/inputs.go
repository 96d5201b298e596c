package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// The kinds of profile.
const (
	fileProfile = "file"
	nameProfile = "name"
)

// Profile tells a driver's commands which connection to make. A driver that knows by itself has the zero value.
type Profile struct {
	// Kind is "file" or "name".
	Kind string
	// About says what to give, in a few words.
	About string
	// Value is a name or, once the driver has been opened, an absolute path.
	Value string
}

// Inputs are what the user gives a driver. Paths start from the working folder.
type Inputs struct {
	// Profile replaces the value in the driver's file.
	Profile string
	// Login is the path of a file with a user name and a password.
	Login string
}

// InputError is a fault in the Inputs, where the driver itself is sound.
type InputError struct{ Cause error }

func (e *InputError) Error() string { return e.Cause.Error() }

func (e *InputError) Unwrap() error { return e.Cause }

func (d *Driver) take(inputs Inputs) error {
	if err := errors.Join(d.takeProfile(inputs.Profile), d.takeLogin(inputs.Login)); err != nil {
		return &InputError{err}
	}
	return nil
}

func (d *Driver) takeProfile(given string) (err error) {
	profile := &d.Profile
	if profile.Kind == fileProfile && profile.Value != "" && !filepath.IsAbs(profile.Value) {
		profile.Value = filepath.Join(d.Dir, profile.Value)
	}
	profile.Value = cmp.Or(given, profile.Value)
	switch {
	case profile.Kind == "" && given != "":
		return fmt.Errorf("the driver for %s takes no profile", d.App)
	case profile.Kind == "":
		return nil
	case profile.Value == "":
		return fmt.Errorf("the driver for %s needs a profile: %s", d.App, cmp.Or(profile.About, "a "+profile.Kind))
	case profile.Kind == fileProfile:
		profile.Value, err = findFile(profile.Value)
		return err
	case strings.HasPrefix(profile.Value, "-"), strings.ContainsFunc(profile.Value, unicode.IsControl):
		// The app would take the first for a flag.
		return fmt.Errorf("the profile %q begins with a dash or holds a control character", profile.Value)
	}
	return nil
}

func (d *Driver) takeLogin(path string) (err error) {
	if path == "" {
		return nil
	}
	if !strings.Contains(fmt.Sprint(d.Commands), "VPN_LOGIN") {
		return fmt.Errorf("the driver for %s takes no login", d.App)
	}
	d.Login, err = findFile(path)
	return err
}

// findFile returns the absolute path of a file that can be read more than once, as a pipe cannot.
func findFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not an ordinary file", path)
	}
	return filepath.Abs(path)
}
