package compare

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/files/textfile"
	"dyetrace/internal/lab/vpn/driver"
)

// Kind is a kind of input. Each is named like the flag of `lab run` that takes it.
type Kind string

// The kinds.
const (
	WireGuard Kind = "wireguard"
	OpenVPN   Kind = "openvpn"
	Driver    Kind = "driver"
)

var kindsByEnding = map[string]Kind{".conf": WireGuard, ".ovpn": OpenVPN, ".toml": Driver}

func kindByEnding(path string) Kind {
	return kindsByEnding[strings.ToLower(filepath.Ext(path))]
}

// Input is one provider's file.
type Input struct {
	Path string
	Kind Kind
	// Provider is what the user called it, if anything.
	Provider string
	// Name is unique among the inputs of a comparison.
	Name string
}

const loginEnding = ".login"

// LoginPath is where the login for an OpenVPN file is looked for.
func (i Input) LoginPath() string {
	return strings.TrimSuffix(i.Path, filepath.Ext(i.Path)) + loginEnding
}

// Find returns the inputs that the arguments name, each once. An argument is a file or a folder, after an optional "PROVIDER=".
// It also returns what it left out of the folders.
func Find(arguments []string) (inputs []Input, leftOut []string, err error) {
	var seen []fs.FileInfo
	for _, argument := range arguments {
		provider, path := splitArgument(argument)
		paths, others, err := expand(path)
		if err != nil {
			return nil, nil, err
		}
		leftOut = append(leftOut, others...)
		for _, path := range paths {
			info, kind, err := examine(path)
			if err != nil {
				return nil, nil, err
			}
			earlier := slices.IndexFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
			switch {
			case earlier < 0:
				seen = append(seen, info)
				inputs = append(inputs, Input{Path: path, Kind: kind, Provider: provider})
			case inputs[earlier].Provider == "":
				inputs[earlier].Provider = provider
			case provider != "" && provider != inputs[earlier].Provider:
				return nil, nil, fmt.Errorf("%s is given both as %s and as %s", path, inputs[earlier].Provider, provider)
			}
		}
	}
	if len(inputs) == 0 {
		return nil, nil, errors.New("there are only logins, and no file to test")
	}
	return inputs, leftOut, giveNames(inputs)
}

// splitArgument takes an argument as a whole if there is such a file.
func splitArgument(argument string) (provider, path string) {
	provider, path, hasProvider := strings.Cut(argument, "=")
	if _, err := os.Lstat(argument); err == nil || !hasProvider {
		return "", argument
	}
	return strings.TrimSpace(provider), path
}

// expand returns a file as it is. Of a folder it returns the files with a known ending, but for those that belong to its drivers.
// A login is neither an input nor left out, since it is read with its OpenVPN file.
func expand(path string) (found, leftOut []string, err error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && filepath.Ext(path) == loginEnding:
		return nil, nil, nil
	case err != nil || !info.IsDir():
		return []string{path}, nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, err
	}
	var ofDrivers []string
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), filepath.Ext(file) == loginEnding:
		case entry.IsDir(), kindByEnding(file) == "":
			leftOut = append(leftOut, file)
		case kindByEnding(file) == Driver:
			read, err := driver.Read(file)
			if err != nil {
				return nil, nil, err
			}
			ofDrivers = append(ofDrivers, companions(read)...)
			found = append(found, file)
		default:
			found = append(found, file)
		}
	}
	found = slices.DeleteFunc(found, func(file string) bool {
		absolute, _ := filepath.Abs(file)
		return kindByEnding(file) != Driver && slices.Contains(ofDrivers, absolute)
	})
	if len(found) == 0 {
		return nil, nil, fmt.Errorf("%s holds no .conf, .ovpn or .toml file, and folders inside it are not searched", path)
	}
	return found, leftOut, nil
}

var shellWord = regexp.MustCompile(`"([^"$]+)"|'([^']+)'|([^\s"';&|<>()=]+)`)

// companions returns the configurations and scripts in a driver's folder that its commands name. Logs and the like are left out,
// since they change with every run.
func companions(d *driver.Driver) (paths []string) {
	c := d.Commands
	commands := strings.Join([]string{c.Prelude, c.Connect, c.Disconnect, c.Kill, c.Reconnect, c.Version, c.Build}, "\n")
	for _, match := range shellWord.FindAllStringSubmatch(commands, -1) {
		word := strings.TrimPrefix(match[1]+match[2]+match[3], "$PWD/")
		path := filepath.Join(d.Dir, word)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		isScript := info.Mode()&0o111 != 0 || filepath.Ext(path) == ".sh"
		if isScript || kindByEnding(path) != "" {
			paths = appendOnce(paths, path)
		}
	}
	return paths
}

var openVPNRemote = regexp.MustCompile(`(?m)^\s*remote\s+[^=\s]`)

// examine looks into a .conf file, since OpenVPN uses that ending on Linux too.
func examine(path string) (fs.FileInfo, Kind, error) {
	info, err := os.Stat(path)
	kind := kindByEnding(path)
	switch {
	case err != nil:
		return nil, "", err
	case strings.EqualFold(filepath.Ext(path), ".zip"):
		return nil, "", fmt.Errorf("%s is an archive, so unpack it first", path)
	case kind == "":
		return nil, "", fmt.Errorf("%s does not end in .conf, .ovpn or .toml", path)
	case !info.Mode().IsRegular():
		return nil, "", fmt.Errorf("%s is not a regular file", path)
	}
	content, err := textfile.Read(path)
	if kind == WireGuard && openVPNRemote.Match(content) {
		kind = OpenVPN
	}
	return info, kind, err
}

// giveNames uses the shortest form of a name that no other input shares.
func giveNames(inputs []Input) error {
	forms := func(input Input) []string {
		absolute, _ := filepath.Abs(input.Path)
		file := filepath.Base(absolute)
		withFolder := filepath.Base(filepath.Dir(absolute)) + "/" + file
		if input.Provider == "" {
			return []string{file, withFolder}
		}
		return []string{input.Provider, input.Provider + " " + file, input.Provider + " " + withFolder}
	}
	uses := map[string]int{}
	for _, input := range inputs {
		for _, form := range forms(input) {
			uses[folderName(form)]++
		}
	}
	for i, input := range inputs {
		candidates := forms(input)
		unique := slices.IndexFunc(candidates, func(form string) bool { return uses[folderName(form)] == 1 })
		if unique < 0 {
			return errors.New(input.Path + " has the same name as another file; put PROVIDER= before each to tell them apart")
		}
		inputs[i].Name = candidates[unique]
	}
	return nil
}

var unfitForFolder = regexp.MustCompile(`[^\pL\pN_]+`)

// folderName is the same for names that some file system would not tell apart.
func folderName(name string) string {
	trimmed := strings.Trim(unfitForFolder.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if trimmed == "" {
		return "provider"
	}
	return trimmed
}
