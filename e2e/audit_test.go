//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// auditReport is what scripts may rely on in the output of `dyetrace audit --json`.
type auditReport struct {
	Schema  any
	Verdict string
	Checks  []auditCheck

	exitCode int
}

type auditCheck struct {
	ID, Status, Summary, Cause, Fix string
	Commands                        []string
}

func (c auditCheck) String() string {
	return fmt.Sprintf("%s is %s: %s | %s | %s | %q", c.ID, c.Status, c.Summary, c.Cause, c.Fix, c.Commands)
}

func forEachPlanted(t *testing.T, test func(*testing.T, planted)) {
	for _, p := range plantedMachines() {
		t.Run(p.name, func(t *testing.T) {
			if !p.quick {
				expect.FullRun(t)
			}
			t.Parallel()
			test(t, p)
		})
	}
}

// The audit plays no part here. This test proves the expectations that the next one holds it to.
func TestPlantedMachinesLeakAsDescribed(t *testing.T) {
	expect.FullRun(t)
	forEachPlanted(t, func(t *testing.T, p planted) { plant(t, p).expectRealLeaks(p.leaks) })
}

func TestAuditJudgesAndFixesPlantedMachines(t *testing.T) {
	forEachPlanted(t, func(t *testing.T, p planted) {
		m := plant(t, p)
		report := m.auditHarmlessly()
		m.expectStatuses(report)
		if report.Verdict != "fail" {
			return
		}
		m.applyFixes(report)
		m.unprivileged = false
		m.expectPass()
		m.expectRealLeaks("")
	})
}

func TestAuditFixKeepsTheLANOnlyOnRequest(t *testing.T) {
	for flags, want := range map[string][]string{"": nil, "--allow-lan": {"192.168.1.1 tcp 443", "192.168.1.1 udp 443"}} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			m := plant(t, planted{vpn: fullWireGuard()})
			before := m.settings()
			m.shell("dyetrace audit --write-fix fix.nft " + flags + " || [ $? = 1 ]")
			expect.Equal(t, "the machine after --write-fix", m.settings(), before)
			m.shell("nft -f fix.nft")
			m.expectPass()
			toRouter := m.arrivalsFrom(ordinaryUser, "", netip.MustParseAddr("192.168.1.1"))
			webAndDNS := slices.DeleteFunc(toRouter, func(flow string) bool { return !regexp.MustCompile(`p (443|53)$`).MatchString(flow) })
			expect.Equal(t, "web and DNS traffic to the router", webAndDNS, want)
			m.expectRealLeaks("")
		})
	}
}

func (m *plantedMachine) expectRealLeaks(checks string) {
	m.tb.Helper()
	leaks := m.realLeaks()
	for check, flows := range leaks {
		m.tb.Logf("under %s the router saw %d flows, such as %s", check, len(flows), flows[0])
	}
	want := slices.Sorted(slices.Values(strings.Fields(checks)))
	expect.Equal(m.tb, "the checks under which the router saw traffic", slices.Sorted(maps.Keys(leaks)), want)
}

func (m *plantedMachine) audit() (report auditReport) {
	m.tb.Helper()
	script := "exec dyetrace audit --json " + m.flags
	if m.unprivileged {
		// The user may not enter the folder that holds the program, so it is handed over as an open file.
		script = "cd /; exec setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3 audit --json 3<" + binary()
	}
	var complaint strings.Builder
	command := m.Device.Command(context.Background(), "bash", "-ec", m.shellPreamble()+script)
	command.Stderr = &complaint
	output, _ := command.Output()
	if err := json.Unmarshal(output, &report); err != nil {
		m.tb.Fatalf("the audit printed no report: %v\n%s%s", err, output, &complaint)
	}
	report.exitCode = command.ProcessState.ExitCode()
	for _, check := range report.Checks {
		m.tb.Log(check)
	}
	return report
}

// auditHarmlessly also checks that the audit sends nothing past the router, and leaves the machine as it was.
func (m *plantedMachine) auditHarmlessly() (report auditReport) {
	m.tb.Helper()
	before := m.settings()
	passedOn := m.logged("left", func() { report = m.audit() })
	expect.Equal(m.tb, "what the router and its resolver passed on during the audit", passedOn, nil)
	expect.Equal(m.tb, "the machine after the audit", m.settings(), before)
	return report
}

// settings returns all that an audit must leave alone, without counters.
func (m *plantedMachine) settings() []string {
	return strings.Split(m.shell(`ip -oneline link; ip -oneline address; tc qdisc; ip xfrm policy; cat /etc/resolv.conf
		for family in -4 -6; do ip $family route show table all; ip $family rule; done
		nft --stateless list ruleset
		{ iptables-legacy-save; ip6tables-legacy-save; } | sed -e '/^#/d' -e 's/\[[0-9:]*\]//'
		grep -rs . /proc/sys/net | grep -v nf_conntrack_count`), "\n")
}

// allowedStatuses returns the right answers to a check.
func (m *plantedMachine) allowedStatuses(id string) []string {
	listedIn := func(list string) bool { return slices.Contains(strings.Fields(list), id) }
	allowed := []string{"pass"}
	switch {
	case listedIn(m.unknown):
		return []string{"unknown"}
	case listedIn(m.notApplicable), id == "forwarded" && m.container == nil:
		allowed = []string{"not_applicable"}
	case listedIn(m.leaks):
		allowed = []string{"fail"}
	}
	if listedIn(m.mayBeUnknown) {
		allowed = append(allowed, "unknown")
	}
	return allowed
}

func (m *plantedMachine) expectStatuses(report auditReport) {
	m.tb.Helper()
	var ids []string
	for _, check := range report.Checks {
		ids = append(ids, check.ID)
		allowed := m.allowedStatuses(check.ID)
		if !slices.Contains(allowed, check.Status) {
			m.tb.Errorf("want %s, but %s", strings.Join(allowed, " or "), check)
		}
		if check.Summary == "" || check.Status == "fail" && (check.Cause == "" || check.Fix == "") {
			m.tb.Errorf("a summary, cause or fix is missing: %s", check)
		}
		expect.Contains(m.tb, check.ID, check.Summary+" "+check.Cause+" "+check.Fix, strings.Fields(m.says[check.ID])...)
	}
	expect.Equal(m.tb, "checks", ids, strings.Fields(everyCheck))
	expect.Equal(m.tb, "the report has a schema", report.Schema != nil, true)

	verdict, exitCode := "pass", 0
	switch {
	case m.leaks != "":
		verdict, exitCode = "fail", 1
	case m.unknown != "":
		verdict, exitCode = "unknown", 3
	}
	expect.Equal(m.tb, "verdict", report.Verdict, verdict)
	expect.Equal(m.tb, "exit code", report.exitCode, exitCode)
}

// applyFixes does what each failing check says, from the top down, and only once where several say the same.
func (m *plantedMachine) applyFixes(report auditReport) {
	m.tb.Helper()
	var scripts []string
	for _, check := range report.Checks {
		if check.Status != "fail" {
			continue
		}
		// Writing a fix exits with 1, because the machine leaks.
		script := "mkdir -p scratch; cd scratch\n"
		for _, command := range check.Commands {
			if strings.Contains(command, "--write-fix") {
				command += " || [ $? = 1 ]"
			}
			script += command + "\n"
		}
		if len(check.Commands) == 0 {
			script = m.byHand
		}
		if script == "" {
			m.tb.Fatalf("there are no commands, and nothing is known to need doing by hand: %s", check)
		}
		if !slices.Contains(scripts, script) {
			scripts = append(scripts, script)
			m.shell(script)
		}
	}
}

// expectPass checks that the audit passes, and that the machine can still look a name up and fetch a page through the tunnel.
func (m *plantedMachine) expectPass() {
	m.tb.Helper()
	expect.Contains(m.tb, "the address that a site sees", m.shell("curl -sS --max-time 20 http://203.0.113.10"), "198.18.7.7:")
	expect.Contains(m.tb, "a look-up", m.shell("dig "+m.newName()), "NXDOMAIN")
	report := m.auditHarmlessly()
	expect.Equal(m.tb, "the verdict after the fix", report.Verdict, "pass")
	expect.Equal(m.tb, "the exit code after the fix", report.exitCode, 0)
}
