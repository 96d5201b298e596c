//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
)

const (
	manyRoutes = 10_000
	manyRules  = 5_000
)

// numbered returns a line for each number. The format gets the two bytes of that number, for an address.
func numbered(count int, format string) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, format+"\n", i/256, i%256)
	}
	return lines.String()
}

// BenchmarkAudit runs full audits, as root, of machines with wg-quick and a sound kill switch. Each must pass, so that no check
// was cut short. Audits of a large machine take turns with those of an ordinary one. It reports:
//
//	s-ours, s-theirs    the mean elapsed time on the large machine, and on the ordinary one
//	ratio               the first over the second
//	MB-ours, MB-theirs  the most resident memory that dyetrace, or any one program that it ran, had in any round
func BenchmarkAudit(b *testing.B) {
	const (
		rounds       = 5
		loadRoutes   = "ip -batch routes\n"
		loadIPRules  = "ip -batch ip-rules\n"
		loadNftables = "nft -f nftables\n"
		loadIptables = "iptables-nft-restore --noflush <iptables\n"
	)
	// The addresses are public ones, since the audit does not probe private networks.
	files := map[string]string{
		"routes":   numbered(manyRoutes, "route add 100.%d.%d.0/24 dev wg0"),
		"ip-rules": numbered(manyRules, "rule add priority 50 to 101.%d.%d.0/24 table 51820"),
		"nftables": numbered(manyRules, "insert rule inet guard out ip daddr 102.%d.%d.0/24 tcp dport 443 drop"),
		"iptables": "*filter\n" + numbered(manyRules, "-A OUTPUT -d 102.%d.%d.0/24 -p tcp --dport 443 -j DROP") + "COMMIT\n",
	}
	for _, size := range []struct{ name, setUp string }{
		{"routes and nftables rules", loadRoutes + loadNftables},
		{"routes and iptables rules", loadRoutes + loadIptables},
		{"routes and ip rules", loadRoutes + loadIPRules},
		{"routes, nftables rules and ip rules", loadRoutes + loadNftables + loadIPRules},
	} {
		b.Run(size.name, func(b *testing.B) {
			sound := planted{vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard)}
			ordinary := &auditCost{machine: plant(b, sound)}
			large := &auditCost{machine: plant(b, sound)}
			for name, content := range files {
				large.machine.writeFile(large.machine.Device, name, content)
			}
			large.machine.shell(size.setUp)
			for b.Loop() {
				expect.Ratio(b, "s", rounds, large.seconds, ordinary.seconds)
			}
			b.ReportMetric(slices.Max(large.megabytes), "MB-ours")
			b.ReportMetric(slices.Max(ordinary.megabytes), "MB-theirs")
		})
	}
}

// auditCost measures the audits of one machine.
type auditCost struct {
	machine   *plantedMachine
	megabytes []float64
}

// seconds runs one audit, and notes its memory. GNU time measures that, because a child of this process would start out with its peak.
func (c *auditCost) seconds() float64 {
	const script = "command time --format %M dyetrace audit 2>&1 >report || { cat report; exit 1; }"
	began := time.Now()
	printed := c.machine.shell(script)
	elapsed := time.Since(began)
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
	expect.NoError(c.machine.tb, err)
	c.megabytes = append(c.megabytes, kibibytes*1024/1e6)
	return elapsed.Seconds()
}
