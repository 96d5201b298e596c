package check

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"dyetrace/internal/rules"
)

const (
	portRule = "expect.port"
	// portPause keeps a watch within the server's rate limit on port checks.
	portPause = time.Minute
)

// ExpectedPort gives the TCP port that the VPN should forward to this machine. It is asked anew for each check, since a VPN may
// hand out another port when it reconnects.
type ExpectedPort func() (uint16, error)

// portMemory holds the last answer about each port, for the rounds of a watch.
type portMemory map[uint16]rememberedPort

type rememberedPort struct {
	rules.Finding
	at time.Time
}

// testPorts has the server connect to each expected port, at the IPv4 address that this machine comes from.
func (r *run) testPorts(ctx context.Context) (findings []rules.Finding) {
	for _, expected := range r.Expect.Ports {
		port, err := expected()
		if err != nil {
			findings = append(findings, unknown(portRule, fmt.Sprintf("The forwarded port is not known: %v.", err)))
			continue
		}
		answer := r.knownPorts[port]
		if time.Since(answer.at) > portPause {
			answer = rememberedPort{r.testPort(ctx, port), time.Now()}
		}
		if r.knownPorts != nil && answer.Status != rules.Unknown {
			r.knownPorts[port] = answer
		}
		findings = append(findings, answer.Finding)
	}
	return findings
}

func (r *run) testPort(ctx context.Context, port uint16) rules.Finding {
	var answer struct {
		IP        string
		Reachable *bool
	}
	err := r.ask(ctx, carrier{network: "tcp4"}, http.MethodGet, r.url("port", fmt.Sprint(port)), &answer)
	switch {
	case err != nil:
		return unknown(portRule, fmt.Sprintf("Port %d could not be tested. %s", port, explain(err)))
	case answer.Reachable == nil:
		return unknown(portRule, fmt.Sprintf("Port %d could not be tested, because the server did not say whether it is open.", port))
	case *answer.Reachable:
		return finding(portRule, rules.Consistent, fmt.Sprintf("Port %d is open at %s.", port, answer.IP))
	}
	const advice = "Either the VPN does not forward it, or no program listens on it here."
	return finding(portRule, rules.Mismatch, fmt.Sprintf("Port %d is not open at %s. %s", port, answer.IP, advice))
}
