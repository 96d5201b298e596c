package leaks

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/resolvers"
)

const (
	// keptBytes holds a TLS hello with a post-quantum key.
	keptBytes = 4096
	// mostInstructions fits the memory that older kernels give a socket. Rules past it are left out, which only costs time.
	mostInstructions = 600
)

// The filter first copies these facts about a packet into its scratch memory. Each takes one word, and the address up to four.
const (
	versionWord = iota
	protocolWord
	portWord
	sourcePortWord
	addressWord
)

// A test holds if a word of the scratch memory has a value, in the bits of a mask.
type test struct {
	word        int
	mask, value uint32
}

func equals(word int, value uint32) test { return test{word, ^uint32(0), value} }

// filter returns the kernel's program. It may keep a harmless packet, but must never drop a leak.
func (v *view) filter() []bpf.Instruction {
	const outgoing = 4 // PACKET_OUTGOING
	program := []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: outgoing, SkipTrue: 1},
		bpf.RetConstant{},
		bpf.LoadExtension{Num: bpf.ExtInterfaceIndex},
	}
	// Every other link is examined, so that a new uplink is covered from its first packet.
	for _, index := range slices.Sorted(maps.Keys(v.links)) {
		role := v.links[index].Role
		if (role == network.RoleTunnel || role == network.RoleLoopback) && len(program) < mostInstructions/8 {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(index), SkipFalse: 1}, bpf.RetConstant{})
		}
	}
	return append(program, v.filterByHeaders()...)
}

func (v *view) filterByHeaders() []bpf.Instruction {
	program := readHeaders()
	dropIf := func(tests ...test) {
		if len(program) < mostInstructions {
			program = append(program, returnIf(0, tests)...)
		}
	}
	for _, s := range v.servers {
		tests := append(destinationIn(only(s.Server.Addr())), equals(protocolWord, uint32(s.Protocol)), equals(portWord, uint32(s.Server.Port())))
		if s.sourcePort != 0 {
			tests = append(tests, equals(sourcePortWord, uint32(s.sourcePort)))
		}
		if s.Server.Port() != 0 {
			dropIf(tests...)
		}
	}
	for _, port := range []uint32{resolvers.Port, resolvers.TLSPort} {
		program = append(program, returnIf(keptBytes, []test{equals(portWord, port)})...)
	}
	for _, s := range v.servers {
		if s.Server.Port() == 0 {
			dropIf(destinationIn(only(s.Server.Addr()))...)
		} else {
			dropIf(append(destinationIn(only(s.Server.Addr())), equals(protocolWord, fragment))...)
		}
	}
	// An IPv6 packet with further headers may hide the port of DNS behind them.
	const hopByHop, routing, destinationOptions = 0, 43, 60
	for _, header := range []uint32{hopByHop, routing, fragment, destinationOptions} {
		program = append(program, returnIf(keptBytes, []test{equals(versionWord, 6), equals(protocolWord, header)})...)
	}
	for _, prefix := range slices.Concat(firewall.LocalRanges(), v.lans, v.allowed.Prefixes) {
		dropIf(destinationIn(prefix)...)
	}
	return append(program, bpf.RetConstant{Val: keptBytes})
}

func only(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func destinationIn(prefix netip.Prefix) []test {
	tests := []test{equals(versionWord, 6)}
	if prefix.Addr().Is4() {
		tests[0].value = 4
	}
	address := prefix.Masked().Addr().AsSlice()
	for word := 0; word*32 < prefix.Bits(); word++ {
		bits := min(32, prefix.Bits()-word*32)
		tests = append(tests, test{addressWord + word, ^uint32(0) << (32 - bits), binary.BigEndian.Uint32(address[word*4:])})
	}
	return tests
}

// returnIf ends the program with a result if all tests hold, and otherwise goes on behind itself.
func returnIf(result uint32, tests []test) []bpf.Instruction {
	block := []bpf.Instruction{bpf.RetConstant{Val: result}}
	for _, t := range slices.Backward(tests) {
		step := []bpf.Instruction{bpf.LoadScratch{Dst: bpf.RegA, N: t.word}}
		if t.mask != ^uint32(0) {
			step = append(step, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: t.mask})
		}
		step = append(step, bpf.JumpIf{Cond: bpf.JumpEqual, Val: t.value, SkipFalse: uint8(len(block))})
		block = append(step, block...)
	}
	return block
}

// readHeaders fills the scratch memory. The ports are 0 where a packet has none.
func readHeaders() []bpf.Instruction {
	store := func(word int) bpf.Instruction { return bpf.StoreScratch{Src: bpf.RegA, N: word} }
	copyTo := func(word int, offset uint32, size int) []bpf.Instruction {
		return []bpf.Instruction{bpf.LoadAbsolute{Off: offset, Size: size}, store(word)}
	}
	ipv6 := slices.Concat(
		copyTo(addressWord, 24, 4), copyTo(addressWord+1, 28, 4), copyTo(addressWord+2, 32, 4), copyTo(addressWord+3, 36, 4),
		copyTo(protocolWord, 6, 1),
		[]bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX, Val: 40}},
	)
	ipv4 := slices.Concat(
		copyTo(addressWord, 16, 4),
		copyTo(protocolWord, 9, 1),
		[]bpf.Instruction{
			bpf.LoadMemShift{Off: 0},
			bpf.LoadAbsolute{Off: 6, Size: 2},
			bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x1fff, SkipFalse: 2},
			bpf.LoadConstant{Dst: bpf.RegA, Val: fragment},
			store(protocolWord),
			bpf.Jump{Skip: uint32(len(ipv6))},
		},
	)
	start := []bpf.Instruction{
		bpf.LoadConstant{Dst: bpf.RegA, Val: 0},
		store(portWord), store(sourcePortWord), store(addressWord + 1), store(addressWord + 2), store(addressWord + 3),
		bpf.LoadAbsolute{Off: 0, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 4},
		store(versionWord),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 6, SkipTrue: uint8(len(ipv4) + 2)},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 4, SkipTrue: 1},
		bpf.RetConstant{},
	}
	port := []bpf.Instruction{
		bpf.LoadScratch{Dst: bpf.RegA, N: protocolWord},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: firewall.TCP, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: firewall.UDP, SkipFalse: 4},
		bpf.LoadIndirect{Off: 0, Size: 2},
		store(sourcePortWord),
		bpf.LoadIndirect{Off: 2, Size: 2},
		store(portWord),
	}
	return slices.Concat(start, ipv4, ipv6, port)
}
