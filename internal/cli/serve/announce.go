package serve

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/server"
	"dyetrace/internal/terminal"
)

// pageURL prefers plain HTTP in local mode, because a browser opens that without a warning.
func pageURL(s *server.Server, config server.Config) string {
	if config.IsPublic() || config.HTTP.Off() {
		return s.Layout.Origin(config.HostName(config.HTTPS))
	}
	return s.Layout.PlainOrigin(config.HostName(config.HTTP))
}

// describeStart tells a person where the server listens, and what it works with.
func describeStart(s *server.Server, config server.Config) string {
	var text strings.Builder
	row := func(label, value string) {
		fmt.Fprintf(&text, "  %-12s %s\n", label, terminal.OneLine(value))
	}
	if !config.IsPublic() {
		text.WriteString("dyetrace is running in local mode. Press Ctrl-C to stop.\n")
	} else {
		addresses := cmp.Or(withSpaces(s.Addresses()), "no public address yet")
		fmt.Fprintf(&text, "dyetrace is running in public mode for %s, at %s.\n", s.Layout.MainHost(), addresses)
	}
	for _, service := range []string{"http", "https", "quic", "dns", "stun"} {
		row(service, s.Sockets[service].String())
	}
	if !config.Metrics.Off() {
		row("metrics", s.Sockets["metrics"].String())
	}
	if config.Store != nil {
		row("store", config.Store.String())
	}
	if len(config.Proxies.From) > 0 {
		row("proxies", withSpaces(config.Proxies.From))
	}
	if s.SelfSignedPath != "" {
		row("certificate", "self-signed, "+s.SelfSignedPath)
	}
	if config.ACME != nil {
		row("certificate", "from "+config.ACME.Host()+", "+describeACME(s))
	}
	if s.Layout.LacksZone() {
		row("DNS test", "none; it takes a delegated --domain")
	}
	row("capacity", fmt.Sprintf("%d TCP and %d QUIC connections", config.Caps.TCP.All, config.Caps.QUIC.All))
	row("IP data", describeData(s, config))
	for _, warning := range s.Warnings {
		output.Warn(&text, warning.Error())
	}
	return text.String()
}

func withSpaces[T fmt.Stringer](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return strings.Join(texts, " ")
}

func describeACME(s *server.Server) string {
	stored := s.MainCertificate()
	if stored == nil {
		return "to be ordered now, which accepts the authority's terms; HTTPS works once it is here"
	}
	return "valid until " + stored.Leaf.NotAfter.Format(time.DateOnly) + ", and renewed by itself"
}

func describeData(s *server.Server, config server.Config) string {
	files := s.Data.Files()
	text := strings.Join(files, ", ")
	if len(files) == 0 {
		text = "none in " + string(config.DataDir)
	}
	switch {
	case config.Download:
		return text + "; downloads run in the background, unless you pass --offline"
	case len(files) == 0:
		return text + "; run 'dyetrace data update', or put .mmdb files there"
	}
	return text
}

// logStart takes the place of describeStart when the log is JSON.
func logStart(s *server.Server, config server.Config) {
	var sockets []any
	for _, service := range []string{"http", "https", "quic", "dns", "stun", "metrics"} {
		sockets = append(sockets, service, s.Sockets[service].String())
	}
	store := "memory"
	if config.Store != nil {
		store = config.Store.String()
	}
	config.Log.Info("serving", "url", pageURL(s, config), "store", store, slog.Group("listen", sockets...))
	for _, warning := range s.Warnings {
		config.Log.Warn("problem at the start", "cause", warning)
	}
}
