package network

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Cgroup is a group of processes that firewall rules can name.
type Cgroup struct {
	// Name is its path within its hierarchy.
	Name string
	// Folder is that of the cgroup itself or of one below it, whichever a process can join.
	Folder  string
	Members []int
}

// mountedHierarchy returns the folder of version 2, or that of version 1 with a controller. It is empty if there is none.
func mountedHierarchy(controller string) string {
	mounts, _ := procfs.GetMounts()
	for _, mount := range mounts {
		_, hasController := mount.SuperOptions[controller]
		isWanted := controller == "" && mount.FSType == "cgroup2" || mount.FSType == "cgroup" && hasController
		if !isWanted {
			continue
		}
		// A mount stays in the list when a later one hides it.
		if _, err := os.Stat(filepath.Join(mount.MountPoint, "cgroup.procs")); err == nil {
			return mount.MountPoint
		}
	}
	return ""
}

// OwnCgroup returns the folder of this process's version 2 cgroup, or nothing.
func OwnCgroup() string {
	root := mountedHierarchy("")
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		if path, isVersion2 := strings.CutPrefix(line, "0::"); isVersion2 && root != "" {
			return filepath.Join(root, strings.TrimSpace(path))
		}
	}
	return ""
}

// CgroupAt returns the version 2 cgroup of a path. Its folder is empty if it cannot be found.
func CgroupAt(path string) Cgroup {
	cgroup := Cgroup{Name: path}
	root := mountedHierarchy("")
	if root == "" {
		return cgroup
	}
	_ = filepath.WalkDir(filepath.Join(root, path), func(folder string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			cgroup.include(folder)
		}
		return nil
	})
	return cgroup
}

// CgroupsOfClass returns the version 1 cgroups whose packets have a class.
func CgroupsOfClass(class uint32) (cgroups []Cgroup) {
	root := mountedHierarchy("net_cls")
	if root == "" {
		return nil
	}
	_ = filepath.WalkDir(root, func(folder string, _ fs.DirEntry, _ error) error {
		own, _ := os.ReadFile(filepath.Join(folder, "net_cls.classid"))
		if strings.TrimSpace(string(own)) == strconv.FormatUint(uint64(class), 10) {
			cgroup := Cgroup{Name: strings.TrimPrefix(folder, root+"/")}
			cgroup.include(folder)
			cgroups = append(cgroups, cgroup)
		}
		return nil
	})
	return cgroups
}

// include adds the processes of a folder. A folder with processes can be joined, and so can the last of an empty tree.
func (c *Cgroup) include(folder string) {
	if len(c.Members) == 0 {
		c.Folder = folder
	}
	listed, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
	for word := range strings.FieldsSeq(string(listed)) {
		id, _ := strconv.Atoi(word)
		c.Members = append(c.Members, id)
	}
}
