//go:build linux

package e2e

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"go4.org/netipx"

	"dyetrace/internal/expect"
)

func TestSubnetCalculatorAgreesWithNetip(t *testing.T) {
	needSandbox(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var typed, want []string
	for len(typed) < 10_000 {
		bytes := make([]byte, []int{4, 16}[random.IntN(2)])
		for i := range bytes { // with runs of zeros, which are where IPv6 spellings differ
			bytes[i] = []byte{0, 0, 0, 255, byte(random.Uint32())}[random.IntN(5)]
		}
		addr, _ := netip.AddrFromSlice(bytes)
		block := netip.PrefixFrom(addr, random.IntN(addr.BitLen()+1)).Masked()
		last := netipx.PrefixLastIP(block)
		if addr.Is4In6() || last.Is4In6() { // which netip spells with dots
			continue
		}
		netmask, _ := netip.AddrFromSlice(net.CIDRMask(block.Bits(), addr.BitLen()))
		firstHost, lastHost, hosts := block.Addr(), last, new(big.Int).Lsh(big.NewInt(1), uint(addr.BitLen()-block.Bits()))
		if addr.Is4() && block.Bits() < 31 {
			firstHost, lastHost = firstHost.Next(), lastHost.Prev()
			hosts.Sub(hosts, big.NewInt(2))
		}
		typed = append(typed, []string{
			fmt.Sprint(addr, "/", block.Bits()), fmt.Sprint(strings.ToUpper(addr.StringExpanded()), " ", netmask),
		}[random.IntN(2)])
		want = append(want, fmt.Sprint(addr, block.Addr(), block.Bits(), last, netmask, firstHost, lastHost, hosts))
	}

	module, err := exec.Command("../node_modules/.bin/esbuild", "../web/src/tools/subnet.ts", "--bundle", "--global-name=subnet").Output()
	expect.NoError(t, err)
	node := exec.Command("node", "-e", string(module)+`
		for (const line of require("fs").readFileSync(0, "utf8").split("\n")) {
			const s = subnet.calculate(line);
			console.log([s.address, s.network, s.length, s.last, s.netmask, s.firstHost, s.lastHost, s.hosts].join(" "));
		}`)
	node.Stdin = strings.NewReader(strings.Join(typed, "\n"))
	output, err := node.Output()
	expect.NoError(t, err)
	got := strings.Split(strings.TrimSpace(string(output)), "\n")
	expect.Equal(t, "answers", len(got), len(want))
	for i := 0; i < len(want) && !t.Failed(); i++ {
		expect.Equal(t, typed[i], got[i], want[i])
	}
}
