// Package ownrules takes a kill switch as its owner wrote it: it reads the files, loads them on the sandbox's device,
// and works out how the sandbox has to look for them to fit.
package ownrules

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
)

// ErrEndedEarly means that the rules after some point of a script may not have been loaded.
var ErrEndedEarly = errors.New("so some of its rules may be missing")

// Kind says which program loads a file.
type Kind string

// The kinds. PreUp and PostUp are the lines of a wg-quick file with those keys.
const (
	Nftables  Kind = "nftables"
	Iptables  Kind = "iptables"
	IP6tables Kind = "ip6tables"
	Script    Kind = "script"
	PreUp     Kind = "PreUp"
	PostUp    Kind = "PostUp"
)

// File is one of the user's files, or the part of it that one program loads.
type File struct {
	// Path is absolute.
	Path string
	Kind Kind
	Text string
	// NeedsTunnel means that it can be loaded only while the tunnel's interface exists.
	NeedsTunnel bool
	// FamilyIsGuessed means that nothing in it says whether iptables-save or ip6tables-save printed it.
	FamilyIsGuessed bool
	// Tables are those that it adds to nftables. Try fills them in.
	Tables []string
}

// Name returns the file's name without its folder.
func (f File) Name() string { return filepath.Base(f.Path) }

// IsCommands reports whether a shell runs it.
func (f File) IsCommands() bool { return f.Kind == Script || f.Kind == PreUp || f.Kind == PostUp }

var ufwCommand = regexp.MustCompile(`(?m)^[^#\n]*\bufw\b`)

// UsesUFW reports whether it may run ufw.
func (f File) UsesUFW() bool { return f.IsCommands() && ufwCommand.MatchString(f.Text) }

// Set is all of the user's files, in the order in which they are loaded.
type Set []File

// Title names each file once.
func (s Set) Title() string {
	var names []string
	for _, file := range s {
		names = append(names, file.Name())
	}
	return strings.Join(slices.Compact(names), " and ")
}

// BundleNames returns the name under which a bundle keeps each file.
func (s Set) BundleNames() (names []string) {
	if len(s) == 1 && s[0].Kind == Nftables {
		return []string{bundle.FirewallFile}
	}
	for i, file := range s {
		names = append(names, fmt.Sprintf("firewall-%d-%s.txt", i+1, file.Kind))
	}
	return names
}

var wgCommand = regexp.MustCompile(`(?m)^[^#\n]*\bwg[ \t]+(show|set)\b`)

// AsksWireGuard reports whether the commands need a WireGuard tunnel to talk to.
func (s Set) AsksWireGuard() bool {
	return slices.ContainsFunc(s, func(f File) bool { return f.IsCommands() && wgCommand.MatchString(f.Text) })
}
