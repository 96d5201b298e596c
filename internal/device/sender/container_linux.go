package sender

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/network"
)

// containerMemory is how long an address is taken to stay with one container.
const containerMemory = 5 * time.Second

// container is a network namespace other than this process's.
type container struct {
	name string
	// member is the oldest of its processes.
	member network.Process
}

// containerCache holds the answer for the last address that was asked about.
type containerCache struct {
	address netip.Addr
	at      time.Time
	// found is nil if no namespace on this machine has the address.
	found *container
}

func (f *Finder) searchContainers(p Packet) Sender {
	found := Sender{ForwardedFor: p.Source.Addr()}
	if f.containers.address != found.ForwardedFor || time.Since(f.containers.at) > containerMemory {
		f.containers = containerCache{found.ForwardedFor, time.Now(), containerAt(found.ForwardedFor)}
	}
	inside := f.containers.found
	if inside == nil {
		return found
	}
	found.Container = inside.name
	inode, user, isOpen := inside.socketOn(p.Protocol, p.Source.Port())
	if !isOpen {
		return found
	}
	found.User, found.HasUser = user, true
	if holder, isFound := f.holderOf(inode, 0); isFound {
		found.PID = holder.ID
	}
	return withFullName(found)
}

func containerAt(address netip.Addr) *container {
	ownNetwork, _ := os.Readlink("/proc/thread-self/ns/net")
	isSearched := map[string]bool{"": true, ownNetwork: true}
	for _, id := range network.ProcessIDs() {
		member := network.Process{ID: id}
		namespace := member.Network()
		if !isSearched[namespace] && hasAddress(member, address) {
			return &container{nameOfContainer(member), member}
		}
		isSearched[namespace] = true
	}
	return nil
}

func hasAddress(member network.Process, address netip.Addr) bool {
	if address.Is4() {
		routes, _ := os.ReadFile(member.Path("net/fib_trie"))
		return strings.Contains(strings.Join(strings.Fields(string(routes)), " "), "-- "+address.String()+" /32 host LOCAL")
	}
	addresses, _ := os.ReadFile(member.Path("net/if_inet6"))
	return strings.Contains(string(addresses), hex.EncodeToString(address.AsSlice()))
}

// These find a container's id or name in the cgroup that its engine gave it.
var (
	containerID   = regexp.MustCompile(`\b[0-9a-f]{64}\b`)
	containerName = regexp.MustCompile(`(?:lxc\.payload\.|systemd-nspawn@)([\w-]+)`)
)

func nameOfContainer(member network.Process) string {
	cgroups, _ := os.ReadFile(member.Path("cgroup"))
	ownCgroups, _ := os.ReadFile("/proc/self/cgroup")
	if id := containerID.Find(cgroups); id != nil && !strings.Contains(string(ownCgroups), string(id)) {
		const shortID = 12
		return cmp.Or(nameInDocker(string(id)), string(id[:shortID]))
	}
	if name := containerName.FindSubmatch(cgroups); name != nil {
		return string(name[1])
	}
	namespace, _ := os.Stat(member.Path("ns/net"))
	named, _ := filepath.Glob("/run/netns/*")
	for _, path := range named {
		if file, err := os.Stat(path); err == nil && os.SameFile(file, namespace) {
			return filepath.Base(path)
		}
	}
	return fmt.Sprint("of pid ", member.ID)
}

func nameInDocker(id string) string {
	var settings struct{ Name string }
	content, _ := os.ReadFile(filepath.Join("/var/lib/docker/containers", id, "config.v2.json"))
	_ = json.Unmarshal(content, &settings) // Another engine's container has no such file.
	return strings.TrimPrefix(settings.Name, "/")
}

func (c *container) socketOn(protocol uint8, port uint16) (inode uint64, user uint32, isOpen bool) {
	files, err := procfs.NewFS(c.member.Path(""))
	if err != nil || port == 0 {
		return 0, 0, false
	}
	var sockets procfs.NetIPSocket
	if protocol == unix.IPPROTO_TCP {
		// These are deprecated, but the newer way cannot look into another namespace without entering it.
		v4, _ := files.NetTCP()
		v6, _ := files.NetTCP6()
		sockets = procfs.NetIPSocket(append(v4, v6...))
	} else {
		v4, _ := files.NetUDP()
		v6, _ := files.NetUDP6()
		sockets = procfs.NetIPSocket(append(v4, v6...))
	}
	for _, socket := range sockets {
		if socket.LocalPort == uint64(port) && socket.Inode != 0 {
			return socket.Inode, uint32(socket.UID), true
		}
	}
	return 0, 0, false
}
