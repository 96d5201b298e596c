package capacity

import (
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Machine is what the process may use.
type Machine struct {
	Memory      int64 // in bytes
	Descriptors int
	Processors  int
}

// ThisMachine takes the memory from the system, or from the process's cgroup if that allows less.
func ThisMachine() Machine {
	return Machine{leastMemory(memlimit.FromSystem, memlimit.FromCgroup), descriptorLimit(), runtime.GOMAXPROCS(0)}
}

// leastMemory returns the lowest limit that any provider knows. If none knows one, it assumes a small machine.
func leastMemory(providers ...memlimit.Provider) (least int64) {
	for _, provider := range providers {
		limit, err := provider()
		bytes := int64(min(limit, MostMemory))
		if err == nil && (least == 0 || bytes < least) {
			least = bytes
		}
	}
	if least == 0 {
		return SmallMemory
	}
	return least
}
