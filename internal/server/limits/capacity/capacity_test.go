package capacity

import (
	"fmt"
	"math"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"dyetrace/internal/expect"
)

// underSystemd is the limit on descriptors that a service has unless it is set.
const underSystemd = 524_288

func TestCapsFollowTheMemory(t *testing.T) {
	small := Machine{SmallMemory, underSystemd, 2}.Caps()
	expect.Equal(t, "a small machine", []int{small.TCP.All, small.QUIC.All, int(small.Heap >> 20)}, []int{1536, 256, 224})
	// The kernel keeps a part of a machine's 2 GiB for itself.
	expect.Equal(t, "a 2 GB machine holds 20,000", Machine{1_950_000_000, underSystemd, 2}.Caps().TCP.All >= 20_000, true)
	for _, memory := range []int64{1, LeastMemory, 300e6, 1e9, 16e9, math.MaxInt64} {
		caps := Machine{memory, underSystemd, 2}.Caps()
		expect.Equal(t, fmt.Sprint("the heap fits into ", memory), caps.Heap < max(memory, LeastMemory)*85/100, true)
		least := min(caps.TCP.Each, caps.TCP.Heavy, caps.QUIC.Each, caps.DNS.Each, caps.Handshakes, int(caps.NewVisits))
		expect.Equal(t, fmt.Sprint("there is room for a visit in ", memory), least >= 16, true)
	}
}

func TestConnectionsLeaveSomeDescriptors(t *testing.T) {
	for descriptors, want := range map[int]int{256: 192, 1024: 768, 20_000: 18_464} {
		caps := Machine{16e9, descriptors, 2}.Caps()
		expect.Equal(t, fmt.Sprint("connections with ", descriptors), caps.TCP.All, want)
		expect.Equal(t, "some are left", caps.TCP.All+caps.DNS.All < descriptors, true)
	}
}

func TestTheLowestLimitOnMemoryHolds(t *testing.T) {
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	system := memlimit.Limit(8e9)
	expect.Equal(t, "in a small cgroup", leastMemory(system, memlimit.Limit(1e9)), 1e9)
	expect.Equal(t, "in a cgroup that allows more than there is", leastMemory(system, memlimit.Limit(math.MaxUint64)), 8e9)
	expect.Equal(t, "in none", leastMemory(system, none), 8e9)
	expect.Equal(t, "where nothing is known", leastMemory(none, none), SmallMemory)
}
