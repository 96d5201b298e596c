package verdict

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"dyetrace/internal/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipaddr"
)

// spelt reads addresses, each perhaps followed by its AS number.
func spelt(texts []string) (endpoints []evidence.Endpoint) {
	for _, text := range texts {
		var address string
		var e evidence.Endpoint
		var network evidence.Network
		if n, _ := fmt.Sscan(text, &address, &network.ASN); n == 2 {
			e.Network.Network = &network
		}
		e.Address = netip.MustParseAddr(address)
		e.Version, e.Scope = ipaddr.Version(e.Address), ipaddr.Public
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func TestBaselinesAgreeWithThePage(t *testing.T) {
	var file struct {
		Baseline struct{ Addresses, Resolvers []string }
		Cases    []struct {
			Name                                    string
			HTTP, WebRTC, QUIC, Resolvers, Findings []string
			PassedOn                                []string `json:"passed_on"`
			Subnet                                  netip.Prefix
			Standing                                Standing
		}
	}
	content, err := os.ReadFile("testdata/baselines.json")
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(content, &file))
	baseline := Baseline{spelt(file.Baseline.Addresses), spelt(file.Baseline.Resolvers)}
	for _, c := range file.Cases {
		var exposures []Exposure
		for via, texts := range map[string][]string{"http": c.HTTP, "webrtc": c.WebRTC, "quic": c.QUIC} {
			for _, e := range spelt(texts) {
				exposures = append(exposures, Exposure{Via: via, Endpoint: e})
			}
		}
		var resolvers []evidence.Resolver
		for _, e := range spelt(c.Resolvers) {
			resolver := evidence.Resolver{Endpoint: e}
			if c.Subnet.IsValid() {
				resolver.ClientSubnets = []evidence.ClientSubnet{{Prefix: c.Subnet, Endpoint: spelt([]string{c.Subnet.Addr().String()})[0]}}
			}
			resolvers = append(resolvers, resolver)
		}
		got := []string{}
		for _, f := range baseline.Judge(exposures, resolvers, c.PassedOn) {
			got = append(got, fmt.Sprint(f.Rule, " ", f.Status))
		}
		slices.Sort(got)
		expect.Equal(t, c.Name, []any{baseline.Standing(exposures), got}, []any{c.Standing, c.Findings})
	}
}
