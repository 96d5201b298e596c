package probe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
)

// order is a probe that is ready to be sent.
type order struct {
	Index   int
	Packet  firewall.Packet
	Origin  firewall.Origin
	Payload []byte
}

// receipt says how the sending went. A probe that the system took is Vanished until it is seen.
type receipt struct {
	Index   int
	Fate    Fate
	Problem string
}

func receiptOf(index int, err error) receipt {
	switch {
	case err == nil:
		return receipt{Index: index, Fate: Vanished}
	case network.IsRefusal(err):
		return receipt{Index: index, Fate: Stopped}
	}
	return receipt{Index: index, Problem: err.Error()}
}

// rawSockets keeps those of the latest origin and user open. The zero value is ready.
type rawSockets struct {
	sender firewall.Sender
	user   uint32
}

func (s *rawSockets) send(o order) receipt {
	if o.Origin != s.sender.Origin || o.Packet.User != s.user {
		s.close()
		s.sender.Origin = o.Origin
		s.user = o.Packet.User
	}
	// Without a socket there is no refusal, although the errors look the same.
	if err := s.sender.Prepare([]firewall.Packet{o.Packet}); err != nil {
		return receipt{Index: o.Index, Problem: err.Error()}
	}
	err := s.sender.Send(o.Packet, o.Payload)
	// A probe without ports may share its flow with an earlier one. If that was masqueraded on another link, Linux drops one packet.
	if err != nil && o.Packet.Protocol != firewall.UDP && o.Packet.Protocol != firewall.TCP {
		err = s.sender.Send(o.Packet, o.Payload)
	}
	return receiptOf(o.Index, err)
}

func (s *rawSockets) close() { _ = s.sender.Close() }

// sendFromCgroup has a process of its own send the probes, since a socket belongs to the cgroup of the process that opens it.
func sendFromCgroup(helper []string, cgroup string, orders []order) (receipts []receipt) {
	answer, err := runInCgroup(helper, cgroup, orders)
	if err == nil {
		err = json.Unmarshal(answer, &receipts)
	}
	if err == nil {
		return receipts
	}
	receipts = nil
	for _, o := range orders {
		receipts = append(receipts, receipt{Index: o.Index, Problem: fmt.Sprintf("send from the cgroup %s: %v", cgroup, err)})
	}
	return receipts
}

func runInCgroup(helper []string, cgroup string, orders []order) ([]byte, error) {
	frozen, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.events"))
	if bytes.Contains(frozen, []byte("frozen 1")) {
		return nil, errors.New("it is frozen")
	}
	var answer bytes.Buffer
	command := exec.Command(helper[0], helper[1:]...)
	command.Stdout = &answer
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	err = os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(strconv.Itoa(command.Process.Pid)), 0)
	if err == nil {
		err = json.NewEncoder(input).Encode(orders)
	}
	closeErr := input.Close()
	waitErr := command.Wait()
	if err != nil {
		return nil, err
	}
	return answer.Bytes(), errors.Join(closeErr, waitErr)
}

// ServeOrders is the work of the helper that Options names. It opens no socket before it has been given its orders.
func ServeOrders(in io.Reader, out io.Writer) error {
	var orders []order
	if err := json.NewDecoder(in).Decode(&orders); err != nil {
		return err
	}
	var sockets rawSockets
	defer sockets.close()
	var receipts []receipt
	for _, o := range orders {
		receipts = append(receipts, sockets.send(o))
	}
	return json.NewEncoder(out).Encode(receipts)
}
