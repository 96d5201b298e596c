package network

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// The last of a process's four ids is the one that firewall rules go by.
	processStatus = regexp.MustCompile(`(?s)^Name:\t([^\n]*)\n.*\nUid:[^\n]*\t(\d+)\nGid:[^\n]*\t(\d+)\n`)
	tunDeviceName = regexp.MustCompile(`(?m)^iff:\t(.+)$`)
)

// Processes lists those that share the calling thread's network, as far as this user may look into them.
func Processes() (processes []Process) {
	ownNetwork, _ := os.Readlink("/proc/thread-self/ns/net")
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		process := Process{ID: id}
		network, _ := os.Readlink(process.Path("ns/net"))
		if network != ownNetwork {
			continue
		}
		status, _ := os.ReadFile(process.Path("status"))
		fields := processStatus.FindStringSubmatch(string(status))
		if fields == nil {
			continue // It has just ended.
		}
		user, _ := strconv.ParseUint(fields[2], 10, 32)
		group, _ := strconv.ParseUint(fields[3], 10, 32)
		processes = append(processes, Process{ID: id, Name: fields[1], User: uint32(user), Group: uint32(group)})
	}
	return processes
}

// Path names one of the process's files in /proc.
func (p Process) Path(file string) string { return fmt.Sprintf("/proc/%d/%s", p.ID, file) }

// Arguments returns the process's command line, beginning with the program.
func (p Process) Arguments() []string {
	line, _ := os.ReadFile(p.Path("cmdline"))
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// openFiles maps each descriptor to what it is open on.
func (p Process) openFiles() map[string]string {
	files := map[string]string{}
	descriptors, _ := os.ReadDir(p.Path("fd"))
	for _, descriptor := range descriptors {
		files[descriptor.Name()], _ = os.Readlink(p.Path("fd/" + descriptor.Name()))
	}
	return files
}

func (p Process) tunDevices() (links []string) {
	for descriptor, file := range p.openFiles() {
		if !strings.HasSuffix(file, "/tun") {
			continue
		}
		details, _ := os.ReadFile(p.Path("fdinfo/" + descriptor))
		name := tunDeviceName.FindSubmatch(details)
		if name != nil {
			links = append(links, string(name[1]))
		}
	}
	return links
}

// Own picks the sockets that the process has open.
func (p Process) Own(sockets []Socket) []Socket {
	isOpen := map[string]bool{}
	for _, file := range p.openFiles() {
		isOpen[file] = true
	}
	return slices.DeleteFunc(slices.Clone(sockets), func(s Socket) bool { return !isOpen[fmt.Sprintf("socket:[%d]", s.inode)] })
}
