package system

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
)

// The scripts have no double quote, which a Windows command line would eat, and print
// ASCII alone, which is the same in every code page.
const printJSON = ` | ConvertTo-Json -Depth 5; [regex]::Replace($j, '[^\x00-\x7e]', { param($m) '\u{0:x4}' -f [int][char]$m.Value })`

// WindowsScript is the PowerShell line whose output Parse reads. It takes the adapters
// from .NET, since Get-NetAdapter leaves out those of the system's own VPN client.
const WindowsScript = `$j = @{ adapters = @([Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces() | ` +
	`ForEach-Object { $p = $_.GetIPProperties(); ` +
	`@{ name = $_.Name; type = [string]$_.NetworkInterfaceType; status = [string]$_.OperationalStatus; ` +
	`addresses = @($p.UnicastAddresses | ForEach-Object { '{0}/{1}' -f $_.Address, $_.PrefixLength }); ` +
	`dns = @($p.DnsAddresses | ForEach-Object { $_.ToString() }) } }); ` +
	`net_routes = @(Get-NetRoute | ForEach-Object { @{ to = $_.DestinationPrefix; via = $_.NextHop; ` +
	`adapter = $_.InterfaceAlias; metric = [int]$_.RouteMetric + [int]$_.InterfaceMetric } }) }` + printJSON

const describeScript = `$o = Get-CimInstance Win32_OperatingSystem; ` +
	`$j = @{ name = $o.Caption; version = $o.Version; machine = $env:PROCESSOR_ARCHITECTURE }` + printJSON

func powershell(script string) []string {
	return []string{"powershell", "-NoProfile", "-NonInteractive", "-Command", "$ErrorActionPreference = 'Stop'; " + script}
}

type windowsState struct {
	Adapters []struct {
		Name, Type, Status string
		Addresses, DNS     []string
	}
	Routes []struct {
		To, Via, Adapter string
		Metric           int
	} `json:"net_routes"`
}

func (p *parser) addWindows(state windowsState) {
	// Windows lists these for every adapter that has no IPv6 resolver.
	placeholders := netip.MustParsePrefix("fec0:0:0:ffff::/126")
	for _, adapter := range state.Adapters {
		// A status of Unknown may well carry traffic.
		up := adapter.Status == "Up" || adapter.Status == "Unknown"
		p.beginInterface(adapter.Name, up, adapter.Type == "Loopback")
		for _, text := range adapter.Addresses {
			p.addAddress(parsePrefix(text))
		}
		for _, text := range adapter.DNS {
			addr := parseAddr(text)
			if up && p.current >= 0 && !placeholders.Contains(addr) {
				p.addResolver(addr)
			}
		}
	}
	for _, route := range state.Routes {
		p.addRoute(Route{
			Destination: parsePrefix(route.To),
			Gateway:     parseAddr(route.Via),
			Interface:   route.Adapter,
			Metric:      route.Metric,
		})
	}
}

func describeWindows(ctx context.Context, run Runner) (string, error) {
	command := powershell(describeScript)
	output, err := run(ctx, command[0], command[1:]...)
	if err != nil {
		return "", err
	}
	var said struct{ Name, Version, Machine string }
	if json.Unmarshal([]byte(output), &said) != nil || said.Version == "" {
		return "", fmt.Errorf("powershell gave no version: %q", output)
	}
	name := strings.TrimPrefix(strings.TrimSpace(said.Name), "Microsoft ")
	return fmt.Sprintf("%s (%s) %s", name, said.Version, strings.ToLower(said.Machine)), nil
}
