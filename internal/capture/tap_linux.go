package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// queueBytes holds seconds of the lab's probes, should the reader be kept waiting.
	queueBytes = 32 << 20
	// maxPacket is above what segmentation offload hands to an interface.
	maxPacket = 1 << 17
)

// Tap sees the packets of every interface in a network namespace. It is for one goroutine.
type Tap struct {
	socket        int
	data, control []byte
	names         map[int]string
}

// OpenTap taps the calling thread's network namespace, which takes root. Unless longest is 0, the kernel leaves out longer packets.
func OpenTap(longest uint32) (*Tap, error) {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, int(AllProtocols()))
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, queueBytes) != nil {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, queueBytes) // Without root, this gets as much as a user may have.
	}
	err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
	tap := &Tap{socket: socket, data: make([]byte, maxPacket), control: make([]byte, 128), names: map[int]string{}}
	if longest > 0 {
		err = errors.Join(err, tap.SetFilter([]bpf.Instruction{
			bpf.LoadExtension{Num: bpf.ExtLen},
			bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: longest, SkipTrue: 1},
			bpf.RetConstant{Val: longest},
			bpf.RetConstant{Val: 0},
		}))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the capture: %w", err), unix.Close(socket))
	}
	return tap, nil
}

// SetFilter has the kernel choose the packets. The program sees each from its IP header on, and returns how many bytes to keep.
func (t *Tap) SetFilter(program []bpf.Instruction) error {
	assembled, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	instructions := make([]unix.SockFilter, len(assembled))
	for i, raw := range assembled {
		instructions[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	filter := &unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	return unix.SetsockoptSockFprog(t.socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, filter)
}

// Descriptor can be polled, to wait for a packet.
func (t *Tap) Descriptor() int { return t.socket }

// Drain calls each for the IP packets that have passed so far. It does not wait for more.
func (t *Tap) Drain(each func(Frame)) error {
	called := time.Now()
	for {
		next, found, err := t.receive()
		if err != nil || !found {
			return err
		}
		protocol := bigEndian(next.from.Protocol)
		if protocol == unix.ETH_P_IP || protocol == unix.ETH_P_IPV6 {
			each(Frame{
				Time: next.at, IP: next.packet, Inbound: next.from.Pkttype != unix.PACKET_OUTGOING,
				Interface: t.name(next.from.Ifindex), InterfaceIndex: next.from.Ifindex,
			})
		}
		if next.at.After(called) { // A busy machine may never leave the queue empty.
			return nil
		}
	}
}

// Lost counts the packets that found the queue full since the last call.
func (t *Tap) Lost() (int, error) {
	statistics, err := unix.GetsockoptTpacketStats(t.socket, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	return int(statistics.Drops), err
}

// Close ends the capture.
func (t *Tap) Close() error { return unix.Close(t.socket) }

// received is valid until the next packet is.
type received struct {
	at     time.Time
	from   *unix.SockaddrLinklayer
	packet []byte
	length int // This may be more than was kept.
}

func (t *Tap) receive() (next received, found bool, err error) {
	length, controlLength, _, from, err := unix.Recvmsg(t.socket, t.data, t.control, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return next, false, nil
	}
	address, isPacket := from.(*unix.SockaddrLinklayer)
	if err != nil || !isPacket {
		return next, false, fmt.Errorf("read the capture: %w", err)
	}
	return received{timestamp(t.control[:controlLength]), address, t.data[:min(length, len(t.data))], length}, true, nil
}

// name is empty for an interface that has gone.
func (t *Tap) name(index int) string {
	if t.names[index] == "" {
		request, _ := unix.NewIfreq("")
		request.SetUint32(uint32(index))
		if unix.IoctlIfreq(t.socket, unix.SIOCGIFNAME, request) == nil {
			t.names[index] = request.Name()
		}
	}
	return t.names[index]
}

// timestamp returns the kernel's time for a packet, which no delay in reading moves.
func timestamp(control []byte) time.Time {
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	if err != nil || header.Type != unix.SCM_TIMESTAMPNS || len(data) < int(unsafe.Sizeof(unix.Timespec{})) {
		return time.Now()
	}
	return time.Unix((*unix.Timespec)(unsafe.Pointer(&data[0])).Unix())
}

// AllProtocols is the protocol with which a packet socket sees every packet.
func AllProtocols() uint16 { return bigEndian(unix.ETH_P_ALL) }

// bigEndian converts to or from the byte order of a packet socket's protocol field.
func bigEndian(value uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, value))
}
