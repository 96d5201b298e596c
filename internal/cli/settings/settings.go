// Package settings binds a command's flags to typed values whose errors say where a bad value came from.
//
// A command declares each setting once, and keeps it in a field of a struct. If the command then calls LoadVariables
// and LoadFile, a setting can also come from a DYETRACE_* variable or a TOML file. A flag wins over a variable, and a
// variable over the file.
package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
)

// sourceAnnotation is the key under which a flag remembers the variable or the file that set it.
const sourceAnnotation = "dyetrace-source"

// Setting is what settings of all types have in common.
type Setting struct {
	flag *pflag.Flag
}

// Name returns the flag's name, without hyphens in front.
func (s Setting) Name() string {
	return s.flag.Name
}

// Usage returns the flag's line of help.
func (s Setting) Usage() string {
	return s.flag.Usage
}

// Given reports whether a flag, a variable or the file has set the value.
func (s Setting) Given() bool {
	return s.flag.Changed
}

// IsEmpty reports whether the value is blank, or a list with no items.
func (s Setting) IsEmpty() bool {
	if isList(s.flag) {
		return len(List{s}.Items()) == 0
	}
	return s.text() == ""
}

// Invalid returns a usage error that names the flag, the variable or the key from which the value came.
func (s Setting) Invalid(cause error, hint string) error {
	source := "--" + s.Name()
	if noted := s.flag.Annotations[sourceAnnotation]; len(noted) > 0 {
		source = noted[0]
	}
	return exit.Usage(fmt.Errorf("%s: %w", source, cause), hint)
}

// AddTo offers the setting as a flag of another command, with a line of help that suits that command.
func (s Setting) AddTo(flags *pflag.FlagSet, usage string) {
	s.flag.Usage = usage
	flags.AddFlag(s.flag)
}

// CompleteWith has shells offer these words as the flag's value.
func (s Setting) CompleteWith(command *cobra.Command, words []string) {
	offer := cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	// This fails only if the command lacks the flag.
	_ = command.RegisterFlagCompletionFunc(s.Name(), offer)
}

func (s Setting) text() string {
	return strings.TrimSpace(s.flag.Value.String())
}

func isList(flag *pflag.Flag) bool {
	_, ok := flag.Value.(pflag.SliceValue)
	return ok
}

// All returns every setting in a set of flags. It leaves out --help.
func All(flags *pflag.FlagSet) []Setting {
	var all []Setting
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" {
			all = append(all, Setting{flag})
		}
	})
	return all
}

// Names returns the names of all settings in a set of flags.
func Names(flags *pflag.FlagSet) []string {
	var names []string
	for _, setting := range All(flags) {
		names = append(names, setting.Name())
	}
	return names
}

// Switch is a setting that is true or false.
type Switch struct {
	Setting
	on *bool
}

// SwitchFlag declares a switch that is off by default.
func SwitchFlag(flags *pflag.FlagSet, name, usage string) Switch {
	on := flags.Bool(name, false, usage)
	return Switch{Setting{flags.Lookup(name)}, on}
}

// On returns the switch's value.
func (s Switch) On() bool {
	return *s.on
}

// Text is a setting that takes any text.
type Text struct{ Setting }

// TextFlag declares a text that is empty by default.
func TextFlag(flags *pflag.FlagSet, name, usage string) Text {
	flags.String(name, "", usage)
	return Text{Setting{flags.Lookup(name)}}
}

// String returns the text without the spaces around it.
func (t Text) String() string {
	return t.text()
}

// Path is a setting that names a file or a folder.
type Path struct{ Setting }

// PathFlag declares a path that is empty by default.
func PathFlag(flags *pflag.FlagSet, name, usage string) Path {
	return Path(TextFlag(flags, name, usage))
}

// String returns the path with a leading ~ expanded. No shell does that for a value that is in a file or follows "=".
func (p Path) String() string { return expandHome(p.text()) }

// Paths is a Path that can be repeated. Unlike a List it leaves commas alone.
type Paths struct{ Setting }

// PathsFlag declares paths that are none by default.
func PathsFlag(flags *pflag.FlagSet, name, usage string) Paths {
	return Paths(ListFlag(flags, name, usage))
}

// Items returns the paths in order, each as Path.String would.
func (p Paths) Items() []string {
	var paths []string
	for _, value := range p.flag.Value.(pflag.SliceValue).GetSlice() {
		paths = append(paths, expandHome(strings.TrimSpace(value)))
	}
	return paths
}

func expandHome(path string) string {
	if !strings.HasPrefix(filepath.ToSlash(path)+"/", "~/") {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return filepath.Join(home, path[1:])
}

// List is a setting that can be repeated. Each of its values may hold several items, with commas between them.
type List struct{ Setting }

// ListFlag declares a list that is empty by default.
func ListFlag(flags *pflag.FlagSet, name, usage string) List {
	flags.StringArray(name, nil, usage)
	return List{Setting{flags.Lookup(name)}}
}

// Items returns the items in order, without blank ones.
func (l List) Items() []string {
	var items []string
	for _, value := range l.flag.Value.(pflag.SliceValue).GetSlice() {
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
