// Package system reads a machine's interfaces, routes, resolvers and processes from
// what its own commands print. Every parser works on any system.
package system

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"dyetrace/internal/files/textfile"
)

// commandTimeout leaves PowerShell the seconds that it takes to load its network modules.
const commandTimeout = 30 * time.Second

// Runner runs a program to its end, and returns what it printed.
type Runner func(ctx context.Context, program string, args ...string) (string, error)

// Exec is the Runner of this machine.
func Exec(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("no answer within %s", commandTimeout))
	defer cancel()
	var complaint strings.Builder
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &complaint
	command.WaitDelay = time.Second // A child of its own may hold the pipes.
	output, err := command.Output()
	if err == nil {
		output, err = textfile.Decode(output) // PowerShell may begin with a byte order mark.
		return string(output), err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	said := strings.TrimSpace(complaint.String())
	if said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return string(output), fmt.Errorf("run %s: %w", program, err)
}

// Programs names what the package runs on a system.
func Programs(goos string) []string {
	switch goos {
	case "darwin":
		return []string{"ifconfig", "netstat", "scutil", "ps", "sw_vers", "uname"}
	case "windows":
		return []string{"powershell", "tasklist"}
	}
	return nil
}

func unsupported(goos string) error {
	return fmt.Errorf("the commands of %s are not known; those of darwin and windows are", goos)
}

// Take reads all of a snapshot but its moment and its processes.
func Take(ctx context.Context, goos string, run Runner) (Snapshot, error) {
	var commands map[string][]string
	switch goos {
	case "darwin":
		commands = map[string][]string{"ifconfig": {"ifconfig"}, "netstat -rn": {"netstat", "-rn"}, "scutil --dns": {"scutil", "--dns"}}
	case "windows":
		commands = map[string][]string{"powershell": powershell(WindowsScript)}
	default:
		return Snapshot{}, unsupported(goos)
	}
	began := time.Now()
	texts := map[string]string{}
	all := ""
	for name, command := range commands {
		output, err := run(ctx, command[0], command[1:]...)
		if err != nil {
			return Snapshot{}, err
		}
		texts[name] = output
		all += output + "\n\n"
	}
	snapshot, err := Parse(all)
	if err == nil && len(snapshot.Interfaces) == 0 {
		err = errors.New("it has no interface")
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("read what the system printed: %w", err)
	}
	snapshot.Time = began
	snapshot.Text = texts
	return snapshot, nil
}

// Processes lists the living processes that have one of the names.
func Processes(ctx context.Context, goos string, run Runner, names []string) ([]Process, error) {
	switch goos {
	case "darwin":
		output, err := run(ctx, "ps", "-axww", "-o", "pid=,stat=,comm=")
		if err != nil {
			return nil, err
		}
		return parsePS(output, names)
	case "windows":
		output, err := run(ctx, "tasklist", "/fo", "csv", "/nh")
		if err != nil {
			return nil, err
		}
		return parseTasklist(output, names)
	}
	return nil, unsupported(goos)
}

var psLine = regexp.MustCompile(`(?m)^ *(\d+) +(\S)\S* +(.*\S)`)

// parsePS refuses an empty list, as parseTasklist does: it would say that the VPN was killed.
func parsePS(output string, names []string) ([]Process, error) {
	rows := psLine.FindAllStringSubmatch(output, -1)
	found := []Process{}
	if len(rows) == 0 {
		return nil, errors.New("ps listed no process")
	}
	for _, row := range rows {
		id, _ := strconv.Atoi(row[1])
		state := row[2]
		program := row[3]
		if state != "Z" && (slices.Contains(names, program) || slices.Contains(names, path.Base(program))) {
			found = append(found, Process{ID: id, Suspended: state == "T"})
		}
	}
	return found, nil
}

func parseTasklist(output string, names []string) ([]Process, error) {
	bare := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".exe") }
	table := csv.NewReader(strings.NewReader(output))
	table.FieldsPerRecord = -1
	table.LazyQuotes = true
	rows, _ := table.ReadAll()
	found := []Process{}
	listed := false
	for _, row := range rows {
		if len(row) < 2 {
			continue
		}
		id, err := strconv.Atoi(row[1])
		listed = listed || err == nil
		if err == nil && slices.ContainsFunc(names, func(name string) bool { return bare(name) == bare(row[0]) }) {
			found = append(found, Process{ID: id})
		}
	}
	if !listed {
		return nil, errors.New("tasklist listed no process")
	}
	return found, nil
}

// Describe names the system, its version and its processor.
func Describe(ctx context.Context, goos string, run Runner) (string, error) {
	switch goos {
	case "darwin":
		output, err := run(ctx, "sw_vers")
		machine, machineErr := run(ctx, "uname", "-m")
		if err := errors.Join(err, machineErr); err != nil {
			return "", err
		}
		values := map[string]string{}
		for line := range strings.Lines(output) {
			key, value, _ := strings.Cut(line, ":")
			values[key] = strings.TrimSpace(value)
		}
		if values["ProductVersion"] == "" {
			return "", errors.New("sw_vers gave no version")
		}
		return fmt.Sprintf(
			"%s %s (%s) %s",
			values["ProductName"],
			values["ProductVersion"],
			values["BuildVersion"],
			strings.TrimSpace(machine),
		), nil
	case "windows":
		return describeWindows(ctx, run)
	}
	return "", unsupported(goos)
}
