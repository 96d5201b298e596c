package probe

import (
	"encoding/binary"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Linux tells any program when its packet is handed to a link, and to which. That is after the firewall has had its say.
// See "Timestamping" in the kernel's documentation.

// egressWaitMs is for a packet that waits for its router's hardware address. Any other is reported at once.
const egressWaitMs = 100

// askForEgress must be called before the socket sends.
func askForEgress(socket syscall.RawConn, isIPv4 bool) (err error) {
	const when = unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_CMSG
	controlErr := socket.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPING, when)
		if isIPv4 {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_PKTINFO, 1))
		} else {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1))
		}
	})
	return errors.Join(controlErr, err)
}

// egressOf returns the index of the link that the socket's packet was handed to, or 0 if the system does not say.
func egressOf(socket syscall.RawConn) (index int) {
	_ = socket.Control(func(fd uintptr) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, egressWaitMs)
		control := make([]byte, 512)
		_, length, _, _, err := unix.Recvmsg(int(fd), make([]byte, 1), control, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
		if err != nil {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(control[:length])
		for _, message := range messages {
			switch {
			case message.Header.Level == unix.IPPROTO_IP && message.Header.Type == unix.IP_PKTINFO:
				index = int(binary.NativeEndian.Uint32(message.Data))
			case message.Header.Level == unix.IPPROTO_IPV6 && message.Header.Type == unix.IPV6_PKTINFO:
				const addressLength = 16
				index = int(binary.NativeEndian.Uint32(message.Data[addressLength:]))
			}
		}
	})
	return index
}
