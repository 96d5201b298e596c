package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/h2"
	"dyetrace/internal/fingerprint/wiretest"
)

func clientCases[T any](t *testing.T, file string) (cases T) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(data, &cases))
	return cases
}

type agentCase struct {
	Text, Engine, Version, System string
	Mobile                        bool
}

func agentCases(t *testing.T) map[string]agentCase {
	return clientCases[map[string]agentCase](t, "client_agents.json")
}

func clientSYNs(t *testing.T) map[string]evidence.TCPSection {
	syn := func(ttl, window int, options string) evidence.TCPSection {
		size := len(options) / 2
		section := evidence.FromSYN(wiretest.Bytes(t, fmt.Sprintf(
			"4500 %04x 0000 4000 %02x06 0000 c6336407 cb007101 c000 01bb 00000001 00000000 %x002 %04x 0000 0000 %s",
			40+size, ttl, 5+size/4, window, options)))
		expect.Equal(t, "why the SYN was not read", section.Reason, "")
		return section
	}
	return map[string]evidence.TCPSection{
		"windows":        syn(117, 64240, "020405b40103030801010402"),
		"windows-tunnel": syn(117, 64860, "020405640103030801010402"),
		"windows-ttl-64": syn(60, 64240, "020405b40103030801010402"),
		"macos":          syn(53, 65535, "020405b4010303040101080a000000010000000004020000"),
		"linux":          evidence.FromSYN(wiretest.TCPCaptures(t)["chromium/ipv4"].SYN.Hex),
	}
}

func capturedShapes(t *testing.T) map[string]evidence.Fingerprints {
	shapes := map[string]evidence.Fingerprints{}
	for name, capture := range wiretest.TCPCaptures(t) {
		var records clienthello.Assembler
		records.Feed(capture.ClientHello.Records)
		hello, err := records.Message()
		expect.NoError(t, err)
		shape := evidence.Fingerprints{TLS: evidence.FromClientHello(hello, evidence.Negotiated{})}
		if capture.H2 != nil {
			var tap h2.Tap
			_, err := tap.Feed(nil, capture.H2.Hex)
			expect.NoError(t, err)
			shape.HTTP2 = evidence.FromHTTP2(tap.Summary())
		}
		shapes[name] = shape
	}
	for name, capture := range wiretest.QUICCaptures(t) {
		tls, _ := evidence.FromQUICHello(capture.ClientHello, evidence.QUICFlight{}, evidence.Negotiated{})
		shapes[name] = evidence.Fingerprints{TLS: tls}
	}
	return shapes
}

func TestReadAgent(t *testing.T) {
	for name, c := range agentCases(t) {
		expect.Equal(t, name, ReadAgent(c.Text), Agent{c.Engine, c.Version, c.System, c.Mobile, c.Text})
	}
}

func TestClientRules(t *testing.T) {
	type ruleCase struct {
		Name, Agent, SYN, Client string
		Hints                    evidence.ClientHints
		Want                     map[string]Status // a rule that is left out gives Unknown
	}
	agents, syns, shapes := agentCases(t), clientSYNs(t), capturedShapes(t)
	for _, c := range clientCases[[]ruleCase](t, "client_rules.json") {
		t.Run(c.Name, func(t *testing.T) {
			connection := evidence.Connection{
				HTTP:         evidence.HTTP{UserAgent: agents[c.Agent].Text, ClientHints: c.Hints},
				Fingerprints: shapes[c.Client+"/ipv4"],
			}
			connection.TCP = syns[c.SYN]
			connection.HTTP.AcceptLanguage = "en" // as every browser sends
			_, findings := JudgeClient(connection)
			expect.Equal(t, "number of findings", len(findings), 6)
			for _, f := range findings {
				expect.Equal(t, f.Rule, f.Status, cmp.Or(c.Want[strings.TrimPrefix(f.Rule, "client.")], Unknown))
				expect.Lacks(t, "summary", f.Summary, "%", "  ", " .")
				expect.Equal(t, "has its values and its limit", len(f.Compared) == 2 && f.Limit != "", true)
			}
		})
	}
}

func TestNoSYNIsAnAlarm(t *testing.T) {
	for system, syn := range clientSYNs(t) {
		for name, c := range agentCases(t) {
			if got := judgeSYNShape(ReadAgent(c.Text), syn.TCP).Status; got == Mismatch || got == Warning {
				t.Errorf("%s with the SYN of %s: %s", name, system, got)
			}
		}
	}
}
