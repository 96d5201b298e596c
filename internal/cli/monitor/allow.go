package monitor

import (
	"fmt"
	"net/netip"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"dyetrace/internal/cli/settings"
	"dyetrace/internal/device/leaks"
	"dyetrace/internal/ipaddr"
)

// allowance is one value of --allow. One of its first three fields is set.
type allowance struct {
	prefix      netip.Prefix
	user        *uint32
	program     string
	description string
}

var allowanceType = settings.Type[allowance]{Parse: parseAllowance, Hint: "write it like 203.0.113.0/24, user:backup or program:sshd"}

// looksLikeAddress catches a mistyped prefix, and a host's name, before either is taken for a program.
var looksLikeAddress = regexp.MustCompile(`^[^/]*[.:]`)

func parseAllowance(text string) (allowance, error) {
	kind, name, _ := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	switch {
	case strings.EqualFold(kind, "user"), strings.EqualFold(kind, "uid"):
		return allowUser(name)
	case strings.EqualFold(kind, "program") && name != "":
		return allowProgram(name), nil
	case looksLikeAddress.MatchString(text):
		return allowPrefix(text)
	}
	asUser, userErr := allowUser(text)
	_, programErr := exec.LookPath(text)
	switch {
	case userErr == nil && programErr == nil:
		return allowance{}, fmt.Errorf("%q is both a user and a program", text)
	case userErr == nil:
		return asUser, nil
	}
	return allowProgram(text), nil
}

func allowPrefix(text string) (allowance, error) {
	if _, err := netip.ParseAddrPort(text); err == nil {
		return allowance{}, fmt.Errorf("%s has a port, and only whole addresses can be allowed", text)
	}
	prefix, err := ipaddr.ParsePrefix(text)
	if err == nil && prefix.Bits() == 0 {
		err = fmt.Errorf("%s is the whole internet, so nothing would be monitored", prefix)
	}
	return allowance{prefix: prefix, description: prefix.String()}, err
}

func allowUser(name string) (allowance, error) {
	number := name
	if found, err := user.Lookup(name); err == nil {
		number = found.Uid
	}
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return allowance{}, fmt.Errorf("there is no user %q", name)
	}
	return allowance{user: new(uint32(id)), description: "the user " + name}, nil
}

func allowProgram(path string) allowance {
	name := filepath.Base(path)
	return allowance{program: name, description: "the program " + name}
}

func gather(allowances []allowance) (allowed leaks.Allowed) {
	for _, each := range allowances {
		switch {
		case each.user != nil:
			allowed.Users = append(allowed.Users, *each.user)
		case each.program != "":
			allowed.Programs = append(allowed.Programs, each.program)
		default:
			allowed.Prefixes = append(allowed.Prefixes, each.prefix)
		}
	}
	return allowed
}
