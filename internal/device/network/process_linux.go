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
	for _, id := range ProcessIDs() {
		if (Process{ID: id}).Network() != ownNetwork {
			continue
		}
		if process, isRunning := ReadProcess(id); isRunning {
			processes = append(processes, process)
		}
	}
	return processes
}

// ProcessIDs lists those of every process that can be seen, in rising order.
func ProcessIDs() (ids []int) {
	for _, name := range namesIn("/proc") {
		if id, err := strconv.Atoi(name); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// namesIn is empty for a folder that has gone, or that this user may not read.
func namesIn(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(-1)
	return names
}

// ReadProcess describes the process of an id.
func ReadProcess(id int) (process Process, isRunning bool) {
	status, _ := os.ReadFile(Process{ID: id}.Path("status"))
	fields := processStatus.FindStringSubmatch(string(status))
	if fields == nil {
		return Process{}, false
	}
	user, _ := strconv.ParseUint(fields[2], 10, 32)
	group, _ := strconv.ParseUint(fields[3], 10, 32)
	return Process{ID: id, Name: fields[1], User: uint32(user), Group: uint32(group)}, true
}

// Network names the process's network namespace. It is empty if this user may not look into the process.
func (p Process) Network() string {
	name, _ := os.Readlink(p.Path("ns/net"))
	return name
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
	for _, descriptor := range namesIn(p.Path("fd")) {
		files[descriptor], _ = os.Readlink(p.Path("fd/" + descriptor))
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
	return slices.DeleteFunc(slices.Clone(sockets), func(s Socket) bool { return !isOpen[fmt.Sprintf("socket:[%d]", s.Inode)] })
}

// HoldsSocket reports whether the process has a socket open.
func (p Process) HoldsSocket(inode uint64) bool {
	wanted := fmt.Sprintf("socket:[%d]", inode)
	descriptors := namesIn(p.Path("fd"))
	slices.Reverse(descriptors) // The newest come first.
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		file, _ := os.Readlink(p.Path("fd/" + descriptor))
		return file == wanted
	})
}
