package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules/catalogue"
)

// synSystem returns the system that usually sends such a SYN, or "". It ignores the MSS and the window, because
// tunnels and routers change those.
func synSystem(syn *evidence.TCP) string {
	options := strings.Join(syn.Options, ",")
	switch {
	case syn.EstimatedInitialTTL == 128 && options == "MSS,NOP,WS,NOP,NOP,SACK":
		return systemWindows
	case syn.EstimatedInitialTTL == 64 && options == "MSS,NOP,WS,NOP,NOP,TS,SACK,EOL":
		return systemMacOS
	case syn.EstimatedInitialTTL == 64 && options == "MSS,SACK,TS,NOP,WS":
		return systemLinux
	}
	return ""
}

// judgeSYNShape compares the system that the User-Agent claims with the one that the SYN suggests. It never finds
// a mismatch, because behind a proxy the SYN of an honest browser is the proxy's.
func judgeSYNShape(agent Agent, syn *evidence.TCP) Finding {
	r := rule{"client.tcp", "A proxy, a relay or a virtual machine’s host sends a SYN of its own. " +
		"Only the usual SYNs of Windows, macOS and Linux are recognised."}
	if syn == nil {
		return r.finding(Unknown, "No TCP SYN was seen to compare with the User-Agent.", agent.comparedWith("SYN", ""))
	}
	compared := agent.comparedWith("SYN", fmt.Sprintf("TTL %d, options %s", syn.TTL, strings.Join(syn.Options, ", ")))
	seen := synSystem(syn)
	switch {
	case agent.System == "":
		return r.finding(Unknown, "The User-Agent names no known system to compare with the TCP connection.", compared)
	case seen == "":
		return r.finding(Unknown, "The TCP connection began in a way that points to no system we know.", compared)
	case seen == agent.System:
		return r.finding(Consistent, fmt.Sprintf("The TCP connection began as on %s, which the User-Agent claims.", seen), compared)
	case agent.System != systemBSD && relatedSystems(seen, agent.System):
		summary := fmt.Sprintf("The TCP connection began as on %s, whose network code %s shares.", seen, agent.System)
		return r.finding(Compatible, summary, compared)
	default:
		return r.finding(Informational, fmt.Sprintf("The User-Agent claims %s, but the TCP connection began as on %s. "+
			"A proxy or relay does that, and so does a changed User-Agent.", agent.System, seen), compared)
	}
}

const shapeLimit = "Only the clients in our catalogue are recognised. A script can copy them, " +
	"and a proxy or virus scanner that opens your traffic shows its own."

func judgeTLSShape(agent Agent, c evidence.Connection, matches []catalogue.Match, client Client) Finding {
	r := rule{"client.tls", shapeLimit}
	if c.TLS.TLS == nil {
		return r.finding(Unknown, "No TLS handshake was seen to compare with the User-Agent.", agent.comparedWith("JA4", ""))
	}
	var seen shape
	for _, match := range matches {
		if seen.name == "" || match.Engine == agent.Engine {
			seen = shape{engine: match.Engine, name: cmp.Or(match.Engine, match.Library)}
		}
	}
	seen.isGiveaway = slices.Contains(client.Layers, "tls")
	return r.judgeShape(agent, "TLS handshake", seen, agent.comparedWith("JA4", c.TLS.JA4))
}

func judgeHTTP2Shape(agent Agent, h2 *evidence.HTTP2, client Client) Finding {
	r := rule{"client.http2", shapeLimit}
	if h2 == nil {
		return r.finding(Unknown, "No HTTP/2 connection was seen to compare with the User-Agent.", agent.comparedWith("HTTP/2", ""))
	}
	engine := catalogue.Shipped().HTTP2Engine(h2)
	seen := shape{engine: engine, name: engine, isGiveaway: slices.Contains(client.Layers, "http2")}
	return r.judgeShape(agent, "HTTP/2 connection", seen, agent.comparedWith("HTTP/2", h2.Akamai))
}

// shape is what one layer of a connection looks like. Its name is an engine's or a library's, or empty.
type shape struct {
	engine, name string
	// isGiveaway is set if this layer is among those that contradict the User-Agent.
	isGiveaway bool
}

// judgeShape finds a mismatch only where the claim as a whole is contradicted. One layer alone may be a proxy's.
func (r rule) judgeShape(agent Agent, what string, seen shape, compared []Value) Finding {
	switch {
	case agent.Engine == "":
		return r.finding(Unknown, fmt.Sprintf("The User-Agent names no known browser to compare with the %s.", what), compared)
	case seen.engine == agent.Engine:
		return r.finding(Consistent, fmt.Sprintf("The %s looks like %s’s, which the User-Agent claims.", what, seen.name), compared)
	case seen.isGiveaway && seen.name != "":
		return r.finding(Mismatch, fmt.Sprintf("The User-Agent claims %s, but the %s looks like %s’s.", agent.Engine, what, seen.name), compared)
	}
	return r.finding(Informational, fmt.Sprintf("The %s is not the one we know from %s. "+
		"A proxy, a virus scanner, a script or an unusual release may have made it.", what, agent.Engine), compared)
}
