package site

import (
	"regexp"
	"strings"
)

// scriptProducts are the ways in which the User-Agents of command-line tools and HTTP libraries begin.
var scriptProducts = []string{
	"curl", "wget", "httpie", "xh", "fetch libfetch", "uclient-fetch", "ddclient", "mikrotik",
	"go-http-client", `go \d`,
	"python-requests", "python-urllib3?", "python-httpx", `python/[\d.]+ aiohttp`,
	"node", "undici", "axios", "deno", "bun",
	"java", "apache-httpclient", "okhttp", "ruby", "libwww-perl", "guzzlehttp",
}

var (
	scriptAgent = regexp.MustCompile(`(?i)^(` + strings.Join(scriptProducts, "|") + `)\b`)

	// PowerShell begins with "Mozilla/5.0" as browsers do, and names itself last.
	powerShellAgent = regexp.MustCompile(` (Windows)?PowerShell/[\w.-]+$`)
)

// isScript reports whether a User-Agent is that of a known program which shows no pages. Every browser sends one, and Node's
// http.get does not.
func isScript(userAgent string) bool {
	return userAgent == "" || scriptAgent.MatchString(userAgent) || powerShellAgent.MatchString(userAgent)
}

// mayBeBrowser reports whether a User-Agent may be that of a program which runs other sites' pages.
func mayBeBrowser(userAgent string) bool {
	return strings.HasPrefix(userAgent, "Mozilla/") && !isScript(userAgent)
}
