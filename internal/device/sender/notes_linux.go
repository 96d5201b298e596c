package sender

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"dyetrace/internal/capture"
)

// kernelNotes has the kernel note which process is running as a short packet leaves. A program that looks up one name has often
// closed its socket, or ended, before anyone else can look.
//
// The notes are made by a filter on a packet socket of this process's own, which keeps no packet and can stop none.
// It needs Linux 6.10 and CAP_BPF.
type kernelNotes struct {
	socket int
	byPort *ebpf.Map
}

// note is what the filter stores under a packet's protocol and source port.
type note struct {
	Time, User      uint64
	Thread, Process uint32
	Name            [16]byte
}

const (
	mostNotes = 8192
	// noteLife is more than a packet should wait to be read.
	noteLife = 2 * time.Second
	// longestNoted leaves out bulk traffic, whose socket stays open for long enough.
	longestNoted = 600
)

func openKernelNotes() (*kernelNotes, error) {
	byPort, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.LRUHash, KeySize: 4, ValueSize: noteSize, MaxEntries: mostNotes})
	if err != nil {
		return nil, err
	}
	load := func(withName bool) (*ebpf.Program, error) {
		instructions := slices.Concat(findKey(), describeProcess(withName), storeNote(byPort))
		return ebpf.NewProgram(&ebpf.ProgramSpec{Name: "dyetrace", Type: ebpf.SocketFilter, Instructions: instructions, License: "Apache-2.0"})
	}
	program, err := load(true)
	if err != nil { // Some kernels tell such a filter only the process's id.
		program, err = load(false)
	}
	if err != nil {
		return nil, errors.Join(err, byPort.Close())
	}
	defer func() { _ = program.Close() }() // The socket keeps it.
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, byPort.Close())
	}
	notes := &kernelNotes{socket, byPort}
	err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, program.FD())
	if err == nil {
		err = unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: capture.AllProtocols()})
	}
	if err != nil {
		return nil, errors.Join(err, notes.close())
	}
	return notes, nil
}

func (n *kernelNotes) close() error { return errors.Join(unix.Close(n.socket), n.byPort.Close()) }

// A packet that had to wait in a queue leaves while something else is running, and that is most often the kernel itself.
var kernelThread = regexp.MustCompile(`^(swapper|ksoftirqd|kworker|irq|napi)/`)

// senderOf may be called on nil.
func (n *kernelNotes) senderOf(p Packet) Sender {
	var found note
	if n == nil || !p.Begins || n.byPort.Lookup(uint32(p.Protocol)<<16|uint32(p.Source.Port()), &found) != nil {
		return Sender{}
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	name := unix.ByteSliceToString(found.Name[:])
	if time.Duration(now.Nano()-int64(found.Time)) > noteLife || kernelThread.MatchString(name) {
		return Sender{}
	}
	return Sender{Program: name, PID: int(found.Process), User: uint32(found.User), HasUser: name != ""}
}

// These are places on the filter's stack. The note's fields follow each other as in the type.
const (
	noteSize = 40
	timeAt   = -noteSize
	userAt   = timeAt + 8
	idsAt    = userAt + 8
	nameAt   = idsAt + 8
	keyAt    = timeAt - 8
)

// findKey ends the filter unless this machine itself sends a datagram, a ping or the start of a connection.
// Otherwise it puts the protocol and the source port on the stack.
func findKey() asm.Instructions {
	const (
		lengthField, directionField, arrivedByField = 0, 4, 36 // These are in struct __sk_buff.
		protocol, headerLength                      = asm.R7, asm.R8
		ping4, ping6                                = unix.IPPROTO_ICMP<<8 | 8, unix.IPPROTO_ICMPV6<<8 | 128
		synAndAck, syn                              = 0x12, 0x02
	)
	return asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.LoadMem(asm.R0, asm.R6, directionField, asm.Word),
		asm.JNE.Imm(asm.R0, unix.PACKET_OUTGOING, "end"),
		asm.LoadMem(asm.R0, asm.R6, lengthField, asm.Word),
		asm.JGT.Imm(asm.R0, longestNoted, "end"),
		asm.LoadMem(asm.R0, asm.R6, arrivedByField, asm.Word),
		asm.JNE.Imm(asm.R0, 0, "end"),

		asm.LoadAbs(0, asm.Byte),
		asm.Mov.Reg(headerLength, asm.R0),
		asm.RSh.Imm(asm.R0, 4),
		asm.JEq.Imm(asm.R0, 6, "ipv6"),
		asm.JNE.Imm(asm.R0, 4, "end"),
		asm.And.Imm(headerLength, 0xf),
		asm.LSh.Imm(headerLength, 2),
		asm.LoadAbs(9, asm.Byte),
		asm.Ja.Label("protocol"),
		asm.Mov.Imm(headerLength, 40).WithSymbol("ipv6"),
		asm.LoadAbs(6, asm.Byte),

		asm.Mov.Reg(protocol, asm.R0).WithSymbol("protocol"),
		asm.JEq.Imm(protocol, unix.IPPROTO_UDP, "port"),
		asm.JEq.Imm(protocol, unix.IPPROTO_TCP, "tcp"),
		asm.LoadInd(asm.R0, headerLength, 0, asm.Byte),
		asm.Mov.Reg(asm.R1, protocol),
		asm.LSh.Imm(asm.R1, 8),
		asm.Or.Reg(asm.R1, asm.R0),
		asm.Mov.Imm(asm.R0, 0),
		asm.JEq.Imm(asm.R1, ping4, "key"),
		asm.JEq.Imm(asm.R1, ping6, "key"),
		asm.Ja.Label("end"),
		asm.LoadInd(asm.R0, headerLength, 13, asm.Byte).WithSymbol("tcp"),
		asm.And.Imm(asm.R0, synAndAck),
		asm.JNE.Imm(asm.R0, syn, "end"),
		asm.LoadInd(asm.R0, headerLength, 0, asm.Half).WithSymbol("port"),

		asm.LSh.Imm(protocol, 16).WithSymbol("key"),
		asm.Or.Reg(protocol, asm.R0),
		asm.StoreMem(asm.RFP, keyAt, protocol, asm.Word),
	}
}

func pointAt(register asm.Register, place int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(register, asm.RFP), asm.Add.Imm(register, place)}
}

// describeProcess puts the note on the stack.
func describeProcess(withName bool) (instructions asm.Instructions) {
	keep := func(place int16) asm.Instruction { return asm.StoreMem(asm.RFP, place, asm.R0, asm.DWord) }
	instructions = append(instructions, asm.Mov.Imm(asm.R0, 0), keep(userAt), keep(idsAt), keep(nameAt), keep(nameAt+8))
	instructions = append(instructions, asm.FnKtimeGetNs.Call(), keep(timeAt))

	const firstPIDNamespace = 0xeffffffc // PROC_PID_INIT_INO
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino == firstPIDNamespace {
		instructions = append(instructions, asm.FnGetCurrentPidTgid.Call(), keep(idsAt))
	} else {
		instructions = append(instructions,
			asm.LoadImm(asm.R1, int64(namespace.Dev), asm.DWord), asm.LoadImm(asm.R2, int64(namespace.Ino), asm.DWord))
		instructions = append(instructions, pointAt(asm.R3, idsAt)...)
		instructions = append(instructions, asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call())
	}
	if !withName {
		return instructions
	}
	instructions = append(instructions, asm.FnGetCurrentUidGid.Call(), keep(userAt))
	instructions = append(instructions, pointAt(asm.R1, nameAt)...)
	return append(instructions, asm.Mov.Imm(asm.R2, 16), asm.FnGetCurrentComm.Call())
}

func storeNote(byPort *ebpf.Map) asm.Instructions {
	return slices.Concat(
		pointAt(asm.R2, keyAt),
		pointAt(asm.R3, timeAt),
		asm.Instructions{
			asm.LoadMapPtr(asm.R1, byPort.FD()),
			asm.Mov.Imm(asm.R4, int32(ebpf.UpdateAny)),
			asm.FnMapUpdateElem.Call(),
			asm.Mov.Imm(asm.R0, 0).WithSymbol("end"),
			asm.Return(),
		},
	)
}
