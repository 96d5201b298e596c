package vpnconf

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"dyetrace/internal/files/textfile"
)

// WireGuard is a file in wg-quick's format.
type WireGuard struct {
	File
	Addresses  []netip.Prefix
	AllowedIPs []netip.Prefix
	MTU        int    // 0 for the usual
	Table      string // "", "off", or the one that takes the routes
	Mark       uint32 // the file's FwMark, or 0
	// Settings is what `wg setconf` takes, but for the endpoints' addresses.
	Settings string

	settings []string // its lines, while the file is read
}

// The hooks that wg-quick runs as it connects. The others run when the user disconnects, which no scenario does.
const (
	PreUp  = "PreUp"
	PostUp = "PostUp"
)

// longestKey is above the name of any setting.
const longestKey = 24

// Config returns the settings, with an address for each of Remotes.
func (w WireGuard) Config(servers []netip.Addr) string {
	config := w.Settings
	for i, addr := range servers {
		config = strings.Replace(config, placeholder(i), net.JoinHostPort(addr.String(), w.Remotes[i].Port), 1)
	}
	return config
}

// ReadWireGuard names the line in its errors, and never shows a key.
func ReadWireGuard(path string) (*WireGuard, error) {
	content, err := textfile.Read(path)
	if err == nil {
		err = checkText(path, content)
	}
	if err != nil {
		return nil, err
	}
	w := &WireGuard{File: describe(path, content)}
	section := ""
	seen := map[string]bool{}
	for i, line := range strings.Split(string(content), "\n") {
		if len(w.settings)+len(w.Hooks) > mostSettings {
			return nil, lineError(path, i+1, "%s", errTooManySettings)
		}
		line, _, _ = strings.Cut(line, "#")
		key, value, isSetting := strings.Cut(line, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		value = strings.TrimSpace(value)
		switch {
		case key == "" && !isSetting, strings.HasPrefix(key, ";"):
		case key == "[interface]" || key == "[peer]":
			section = key
			w.settings = append(w.settings, key+"\n")
		case key == "client" || strings.HasPrefix(key, "remote ") || strings.HasPrefix(key, "dev "):
			return nil, fmt.Errorf("%s is an OpenVPN file", path)
		case section == "" || !isSetting:
			return nil, lineError(path, i+1, "this is not KEY = VALUE under [Interface] or [Peer]")
		default:
			if err := w.set(section, key, value); err != nil {
				return nil, lineError(path, i+1, "%s", err)
			}
			seen[key] = seen[key] || value != ""
		}
	}
	for _, key := range []string{"PrivateKey", "Address", "PublicKey", "AllowedIPs", "Endpoint"} {
		if !seen[strings.ToLower(key)] {
			return nil, fmt.Errorf("%s has no %s", path, key)
		}
	}
	w.Settings = strings.Join(w.settings, "")
	w.settings = nil
	return w, nil
}

func (w *WireGuard) set(section, key, value string) (err error) {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	keep := func(value string) { w.settings = append(w.settings, key+" = "+value+"\n") }
	switch section + key {
	case "[interface]privatekey", "[peer]publickey", "[peer]presharedkey":
		if decoded, err := base64.StdEncoding.DecodeString(value); err != nil || len(decoded) != 32 {
			return fmt.Errorf("%s is not a key of 44 characters; some providers leave it for you to fill in", key)
		}
		keep(value)
	case "[interface]listenport", "[peer]persistentkeepalive":
		if _, err := strconv.ParseUint(value, 10, 16); err != nil && value != "off" {
			return fmt.Errorf("%s is %q, and not a number up to 65535", key, value)
		}
		keep(value)
	case "[interface]fwmark":
		mark, err := strconv.ParseUint(value, 0, 32)
		if err != nil && value != "off" {
			return fmt.Errorf("FwMark is %q, and not a number", value)
		}
		w.Mark = uint32(mark)
	case "[interface]address":
		w.Addresses, err = appendPrefixes(w.Addresses, items)
	case "[peer]allowedips":
		w.AllowedIPs, err = appendPrefixes(w.AllowedIPs, items)
		keep(strings.Join(items, ","))
	case "[peer]endpoint":
		remote, isEndpoint := parseEndpoint(value)
		if !isEndpoint {
			return fmt.Errorf("the Endpoint %q is not HOST:PORT", value)
		}
		keep(placeholder(len(w.Remotes)))
		w.Remotes = append(w.Remotes, remote)
	case "[interface]dns":
		for _, item := range items {
			if addr, err := netip.ParseAddr(item); err == nil { // All else is a search domain.
				w.Resolvers = append(w.Resolvers, addr)
			}
		}
	case "[interface]mtu":
		w.MTU, err = strconv.Atoi(value)
		if err != nil || w.MTU < 576 || w.MTU > 65535 {
			return fmt.Errorf("MTU is %q, and not from 576 to 65535", value)
		}
	case "[interface]table":
		if _, err := strconv.ParseUint(value, 10, 32); err != nil && !tableName.MatchString(value) {
			return fmt.Errorf("the Table %q is not auto, off, a number or the name of a routing table", value)
		}
		w.Table = value
		if value == "auto" {
			w.Table = ""
		}
	case "[interface]preup":
		w.addHook(PreUp, value)
	case "[interface]postup":
		w.addHook(PostUp, value)
	case "[interface]predown", "[interface]postdown", "[interface]saveconfig":
	case "[interface]excludedapplications", "[interface]includedapplications": // Android's
		w.Ignored = append(w.Ignored, key)
	case "[interface]jc", "[interface]jmin", "[interface]jmax":
		return fmt.Errorf("%s is AmneziaWG's, which wireguard-go does not speak; test that client with a driver", key)
	default:
		// It may be a key by itself, which ends in "=", or the rest of a hook.
		if len(key) > longestKey || !settingName.MatchString(key) {
			return fmt.Errorf("%s has no such setting", section)
		}
		return fmt.Errorf("%s has no setting %q", section, key)
	}
	return err
}

var tableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// parseEndpoint takes an IPv6 address without brackets too. As for wg, the port is then what follows the last colon.
func parseEndpoint(text string) (remote Remote, isEndpoint bool) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		colon := strings.LastIndex(text, ":")
		host = text[:max(0, colon)]
		port = text[colon+1:]
		_, err = netip.ParseAddr(host)
	}
	_, portErr := strconv.ParseUint(port, 10, 16)
	return Remote{host, port}, err == nil && portErr == nil && host != ""
}

func (w *WireGuard) addHook(key, command string) {
	if command != "" {
		w.Hooks = append(w.Hooks, Hook{Key: key, Command: command})
	}
}

func appendPrefixes(prefixes []netip.Prefix, items []string) ([]netip.Prefix, error) {
	for _, item := range items {
		prefix, err := netip.ParsePrefix(item)
		if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
			prefix = netip.PrefixFrom(addr, addr.BitLen())
			err = nil
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an address or a prefix", item)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}
