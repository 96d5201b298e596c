//go:build linux

package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// virtualMachine is a throw-away copy of the Debian system that scripts/vm-image.sh builds. It takes the place of one of a network's
// hosts, which becomes a mere switch. Its users are root and alice, who may use sudo.
//
//	virtual machine, eth0 ── tap ── bridge on that host ── the rest of the network
//	       └── commands, over a virtio port
type virtualMachine struct {
	qemu    *sandbox.Process
	port    net.Conn
	answers *bufio.Reader
}

const (
	qemuProgram   = "qemu-system-x86_64"
	kernelOptions = "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 " + fastEmulation
	// fastEmulation keeps programs at fixed addresses, so that qemu translates each only once, and turns off costly safeguards.
	fastEmulation = "norandmaps mitigations=off init_on_alloc=0 audit=0 cryptomgr.notests tsc=reliable"
	// vmPatience is for one command or for the boot, under software emulation on a busy machine.
	vmPatience = 3 * time.Minute
)

// vmImage returns the folder that `make vm` fills. It skips the test outside a full run, and where there is no image.
func vmImage(t *testing.T) string {
	t.Helper()
	expect.FullRun(t)
	needSandbox(t)
	cache, _ := os.UserCacheDir()
	image := filepath.Join(cmp.Or(os.Getenv("TOOLS"), filepath.Join(cache, "dyetrace")), "vm")
	_, imageErr := os.Stat(filepath.Join(image, "disk"))
	_, qemuErr := exec.LookPath(qemuProgram)
	err := errors.Join(imageErr, qemuErr)
	if err != nil && os.Getenv("E2E_REQUIRED") != "" {
		t.Fatal("`make vm` builds the virtual machine:", err)
	}
	if err != nil {
		t.Skip("`make vm` builds the virtual machine:", err)
	}
	return image
}

// bootVM starts the machine as the network's device, and returns once NetworkManager has addresses of both families.
// DHCP names the router as the resolver, so the caller has to run one there. The device's further links become eth1 and so on.
func bootVM(t *testing.T, image string, network *simnet.Network, files map[string]string, furtherLinks ...string) *virtualMachine {
	t.Helper()
	_, err := network.Router.Start("started", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--interface=lan",
		"--leasefile-ro", "--no-ping", "--dhcp-range=192.168.1.100,192.168.1.199", "--dhcp-option=option:dns-server,192.168.1.1",
		"--enable-ra", "--dhcp-range=2001:db8:1:2::,ra-only", "--dhcp-option=option6:dns-server,[2001:db8:1:2::1]")
	expect.NoError(t, err)
	vm := bootInPlaceOf(t, image, network.Device, append([]string{"wifi"}, furtherLinks...), files)
	vm.run(t, `until [ -n "$(ip -4 route show default)" ] && [ -n "$(ip -6 address show scope global -tentative)" ]; do sleep 0.2; done`)
	return vm
}

// bootServerVM starts the machine as the network's server, with the fixed addresses and the resolver that a hosting company would set.
func bootServerVM(t *testing.T, image string, network *simnet.Network, files map[string]string) *virtualMachine {
	t.Helper()
	vm := bootInPlaceOf(t, image, network.Server, []string{"wan"}, files)
	own, gateway := simnet.ServerAddress, simnet.CoreAddress
	vm.run(t, fmt.Sprintf(`nmcli connection add type ethernet con-name wan ifname eth0 ipv4.method manual ipv6.method manual \
			ipv4.addresses %s/32 ipv6.addresses %s/128 ipv4.gateway %s ipv6.gateway %s ipv4.dns %s
		nmcli connection up wan
		until [ -n "$(ip -6 address show scope global -tentative)" ]; do sleep 0.2; done`,
		own.V4, own.V6, gateway.V4, gateway.V6, simnet.PublicResolverAddress.V4))
	expect.NoError(t, network.Internet.IP("neighbour flush dev "+network.Server.Name))
	return vm
}

// bootInPlaceOf hands a host's links to the machine. The files map paths in the machine to paths here.
func bootInPlaceOf(t *testing.T, image string, host *sandbox.Host, links []string, files map[string]string) *virtualMachine {
	t.Helper()
	expect.NoError(t, host.Sysctl("net/ipv6/conf/all/disable_ipv6", "1"))
	var cards []string
	for _, link := range links {
		bridge := link + "-switch"
		tap := link + "-guest"
		expect.NoError(t, host.IP("address flush dev "+link, "link add "+bridge+" up type bridge mcast_snooping 0",
			"tuntap add mode tap name "+tap, "link set "+link+" master "+bridge, "link set "+tap+" master "+bridge+" up"))
		cards = append(cards, "-nic", "tap,model=virtio-net-pci,script=no,downscript=no,ifname="+tap)
	}
	socket := filepath.Join(host.Dir, "commands")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	expect.NoError(t, err)
	defer func() { _ = listener.Close() }()
	vm := &virtualMachine{}
	options := []string{
		"-accel", "tcg", "-smp", "2", "-m", "1024", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(image, "kernel"), "-initrd", filepath.Join(image, "initrd"), "-serial", "stdio",
		"-append", kernelOptions,
		"-drive", "if=virtio,format=raw,snapshot=on,file=" + filepath.Join(image, "disk"),
		"-drive", "if=virtio,format=raw,readonly=on,file=" + packFiles(t, files),
		"-device", "virtio-rng-pci",
		"-device", "virtio-serial-pci", "-chardev", "socket,id=commands,path=" + socket,
		"-device", "virtserialport,chardev=commands,name=commands",
	}
	vm.qemu, err = host.Launch(qemuProgram, append(options, cards...)...)
	expect.NoError(t, errors.Join(err, listener.SetDeadline(time.Now().Add(vmPatience))))
	vm.port, err = listener.Accept()
	if err != nil {
		t.Fatalf("qemu did not start: %v\n%s", err, vm.qemu.Output())
	}
	t.Cleanup(func() { _ = vm.port.Close() })
	vm.answers = bufio.NewReader(vm.port)
	expect.Equal(t, "the machine's first line", vm.readLine(t), "ready")
	vm.run(t, "tar -xf /dev/vdb -C /")
	return vm
}

// packFiles returns an archive, which the machine sees as its second disk.
func packFiles(t *testing.T, files map[string]string) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for inside, here := range files {
		content, err := os.ReadFile(here)
		expect.NoError(t, err)
		expect.NoError(t, writer.WriteHeader(&tar.Header{Name: strings.TrimPrefix(inside, "/"), Mode: 0o755, Size: int64(len(content))}))
		_, err = writer.Write(content)
		expect.NoError(t, err)
	}
	expect.NoError(t, writer.Close())
	return writeFile(t, "files.tar", archive.String())
}

func (vm *virtualMachine) readLine(t *testing.T) string {
	t.Helper()
	expect.NoError(t, vm.port.SetReadDeadline(time.Now().Add(vmPatience)))
	line, err := vm.answers.ReadString('\n')
	if err != nil {
		vm.qemu.Kill() // A late answer would be taken for that of the next command.
		t.Fatalf("the virtual machine did not answer: %v\n%s", err, vm.qemu.Output())
	}
	return strings.TrimSpace(line)
}

// try runs a script as root, with bash -e, in root's home folder.
func (vm *virtualMachine) try(t *testing.T, script string) (output, complaint string, exitCode int) {
	t.Helper()
	_, err := fmt.Fprintln(vm.port, base64.StdEncoding.EncodeToString([]byte("cd\n"+script)))
	expect.NoError(t, err)
	parts := strings.Split(vm.readLine(t), ",")
	exitCode, codeErr := strconv.Atoi(parts[0])
	printed, outputErr := base64.StdEncoding.DecodeString(parts[1])
	complained, complaintErr := base64.StdEncoding.DecodeString(parts[2])
	expect.NoError(t, errors.Join(codeErr, outputErr, complaintErr))
	return string(printed), string(complained), exitCode
}

// run ends the test if the script fails, and otherwise returns its output.
func (vm *virtualMachine) run(t *testing.T, script string) string {
	t.Helper()
	output, complaint, exitCode := vm.try(t, script)
	if exitCode != 0 {
		t.Fatalf("exit code %d in the virtual machine:\n%s%s\nfrom the script:\n%s", exitCode, output, complaint, script)
	}
	return output
}
