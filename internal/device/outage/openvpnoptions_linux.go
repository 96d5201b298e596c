package outage

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// openVPNOptions holds the arguments of each use of each option. A block such as <key> has the arguments inline and its text.
type openVPNOptions map[string][][]string

const (
	inline = "[inline]"
	// deepestInclusion is OpenVPN's own limit on files that name further files.
	deepestInclusion = 10
)

// readOptions reads a command line, and the files of settings that it names.
func readOptions(args []string, dir string) (openVPNOptions, error) {
	var uses [][]string
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") || len(uses) == 0 {
			uses = append(uses, nil)
		}
		uses[len(uses)-1] = append(uses[len(uses)-1], arg)
	}
	options := openVPNOptions{}
	return options, options.add(uses, dir, 0)
}

func (o openVPNOptions) add(uses [][]string, dir string, depth int) error {
	if depth > deepestInclusion {
		return errors.New("its files include each other")
	}
	for _, words := range uses {
		name := strings.TrimPrefix(words[0], "--")
		o[name] = append(o[name], words[1:])
		if name != "config" || len(words) < 2 {
			continue
		}
		text, err := readRegularFile(o.locate(dir, words[1]))
		if err == nil {
			err = o.add(splitSettings(text), dir, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readRegularFile leaves a pipe alone, which could be read only once.
func readRegularFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/") {
		return "", fmt.Errorf("%s is no ordinary file", path)
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

var settingWord = regexp.MustCompile(`"[^"]*"|'[^']*'|[#;].*|\S+`)

// splitSettings returns the words of each option in a file.
func splitSettings(text string) (uses [][]string) {
	var blockEnd string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch {
		case blockEnd != "" && line == blockEnd:
			blockEnd = ""
		case blockEnd != "":
			uses[len(uses)-1][2] += line + "\n"
		case strings.HasPrefix(line, "<") && !strings.HasSuffix(line, "connection>"):
			name := strings.Trim(line, "<>")
			blockEnd = "</" + name + ">"
			uses = append(uses, []string{name, inline, ""})
		default:
			var words []string
			for _, word := range settingWord.FindAllString(line, -1) {
				if word[0] != '#' && word[0] != ';' {
					words = append(words, strings.Trim(word, `"'`))
				}
			}
			if len(words) > 0 {
				uses = append(uses, words)
			}
		}
	}
	return uses
}

func (o openVPNOptions) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return len(o[name]) > 0 })
}

// first returns the first argument of an option's last use, or nothing.
func (o openVPNOptions) first(name string) string {
	uses := o[name]
	if len(uses) == 0 || len(uses[len(uses)-1]) == 0 {
		return ""
	}
	return uses[len(uses)-1][0]
}

// locate finds a file as OpenVPN does. A process that was told to change to a relative folder is in that folder already.
func (o openVPNOptions) locate(dir, file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	if filepath.IsAbs(o.first("cd")) {
		dir = o.first("cd")
	}
	return filepath.Join(dir, file)
}

// content returns the text that an option holds or names. It is empty if that cannot be read.
func (o openVPNOptions) content(dir, name string) string {
	if o.first(name) == inline {
		return strings.Join(o[name][len(o[name])-1][1:], "")
	}
	text, _ := readRegularFile(o.locate(dir, o.first(name)))
	return text
}

func (o openVPNOptions) asksForPassword(dir string) bool {
	// A file with one line holds only the user's name.
	lacksLogin := o.has("auth-user-pass") && !strings.Contains(strings.TrimSpace(o.content(dir, "auth-user-pass")), "\n")
	hasLockedKey := o.has("askpass") || strings.Contains(o.content(dir, "key"), "ENCRYPTED")
	lacksPassphrase := hasLockedKey && o.content(dir, "askpass") == ""
	return lacksLogin || lacksPassphrase || o.has("static-challenge", "pkcs11-id", "management-query-passwords")
}

// canStartAgain reports whether a new process would connect as this one did, and leave the machine as it is now.
func (o openVPNOptions) canStartAgain(dir string) bool {
	// After a crash, a script would set up a second time what nothing has taken down.
	hasScripts := o.has("up", "down", "route-up", "route-pre-down", "ipchange", "plugin")
	// An app that manages the process would not know the new one, and a bundle of keys may be locked.
	isOutOfReach := o.has("management", "chroot", "pkcs12") || o.has("cd") && !filepath.IsAbs(o.first("cd"))
	// A kill switch would block both the look-up of a name and any other server.
	_, err := netip.ParseAddr(o.first("remote"))
	hasOneAddress := err == nil && len(o["remote"]) == 1
	lacksFile := slices.ContainsFunc([]string{"ca", "cert", "key", "secret", "tls-auth", "tls-crypt", "tls-crypt-v2"}, func(name string) bool {
		return o.has(name) && o.content(dir, name) == ""
	})
	return hasOneAddress && !hasScripts && !isOutOfReach && !lacksFile
}
