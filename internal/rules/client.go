package rules

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules/catalogue"
)

// JudgeClient compares a request's User-Agent with its Client Hints, and with the
// way its connection began. Each rule gives exactly one finding. It names the client as NameClient does.
func JudgeClient(c evidence.Connection) (Client, []Finding) {
	agent := ReadAgent(c.HTTP.UserAgent)
	hints := c.HTTP.ClientHints
	matches := catalogue.Shipped().Matches(c)
	client := nameMatches(c, agent, matches, catalogue.Shipped())
	return client, []Finding{
		judgeBrandsHint(agent, hints),
		judgePlatformHint(agent, hints),
		judgeMobileHint(agent, hints),
		judgeSYNShape(agent, c.TCP.TCP),
		judgeTLSShape(agent, c, matches, client),
		judgeHTTP2Shape(agent, c.HTTP2.HTTP2, client),
	}
}

const hintsLimit = "Both are the browser’s own claims, so a disguise that changes both is not seen. " +
	"Only Chromium browsers send Client Hints, and only to secure pages."

func judgeBrandsHint(agent Agent, hints evidence.ClientHints) Finding {
	r := rule{"client.brands", hintsLimit}
	compared := agent.comparedWith("Sec-CH-UA", hints.Brands)
	brands := readBrands(hints.Brands)
	indexOf := func(name string) int { return slices.IndexFunc(brands, func(b brand) bool { return b.name == name }) }
	at := indexOf(engineChromium)
	if at < 0 {
		return r.finding(Unknown, "No Client Hint names a browser to compare with the User-Agent.", compared)
	}
	version := brands[at].version
	vendorBrand := slices.IndexFunc(brands, func(b brand) bool { return !agentTable.PlainBrand.MatchString(b.name) })
	switch {
	case agent.Engine == "":
		return r.finding(Unknown, "The User-Agent names no known browser to compare with the Client Hints.", compared)
	case agent.Engine != engineChromium || agent.Version != version:
		claim := strings.TrimSpace(agent.Engine + " " + agent.Version)
		return r.finding(Mismatch, fmt.Sprintf("The User-Agent claims %s, but the Client Hints say Chromium %s.", claim, version), compared)
	case agentTable.EdgeOrOpera.MatchString(agent.text) && indexOf("Google Chrome") >= 0:
		return r.finding(Mismatch, "The User-Agent claims Edge or Opera, but the Client Hints say Google Chrome.", compared)
	case vendorBrand >= 0:
		return r.finding(Compatible,
			fmt.Sprintf("The Client Hints name %s, built on the Chromium that the User-Agent claims.", brands[vendorBrand].name), compared)
	}
	return r.finding(Consistent, fmt.Sprintf("The User-Agent and the Client Hints agree on Chromium %s.", version), compared)
}

func judgePlatformHint(agent Agent, hints evidence.ClientHints) Finding {
	r := rule{"client.platform", hintsLimit}
	compared := agent.comparedWith("Sec-CH-UA-Platform", hints.Platform)
	hinted := hintedSystem(hints.Platform)
	switch {
	case hinted == "":
		return r.finding(Unknown, "No Client Hint names a system to compare with the User-Agent.", compared)
	case agent.System == "":
		return r.finding(Unknown, "The User-Agent names no known system to compare with the Client Hints.", compared)
	case agent.System == hinted:
		return r.finding(Consistent, fmt.Sprintf("The User-Agent and the Client Hints agree on the system, %s.", hinted), compared)
	case relatedSystems(agent.System, hinted):
		return r.finding(Compatible,
			fmt.Sprintf("The User-Agent says %s and the Client Hints %s, which go together.", agent.System, hinted), compared)
	default:
		return r.finding(Mismatch, fmt.Sprintf("The User-Agent claims %s, but the Client Hints say %s.", agent.System, hinted), compared)
	}
}

func deviceKind(mobile bool) string {
	if mobile {
		return "a mobile device"
	}
	return "not a mobile device"
}

func judgeMobileHint(agent Agent, hints evidence.ClientHints) Finding {
	r := rule{"client.mobile", hintsLimit}
	compared := agent.comparedWith("Sec-CH-UA-Mobile", hints.Mobile)
	hinted := hints.Mobile == "?1"
	switch {
	// With its User-Agent overridden, Chromium empties the brands and says ?0 on any device.
	case !hinted && hints.Mobile != "?0", len(readBrands(hints.Brands)) == 0:
		return r.finding(Unknown, "No Client Hint says whether this is a mobile device.", compared)
	case agent.System == "":
		return r.finding(Unknown, "The User-Agent does not say what kind of device this is.", compared)
	case agent.Mobile == hinted:
		return r.finding(Consistent, fmt.Sprintf("The User-Agent and the Client Hints agree that this is %s.", deviceKind(hinted)), compared)
	case hintedSystem(hints.Platform) == systemAndroid && relatedSystems(agent.System, systemAndroid):
		return r.finding(Compatible, "The headers’ mobile markers differ, as they do on Android tablets and in desktop mode.", compared)
	default:
		return r.finding(Mismatch,
			fmt.Sprintf("By its User-Agent this is %s; by its Client Hints it is %s.", deviceKind(agent.Mobile), deviceKind(hinted)), compared)
	}
}
