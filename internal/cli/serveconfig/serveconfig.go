package serveconfig

import (
	"io"
	"slices"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/server"
	"dyetrace/internal/server/httptap"
)

// Config loads the settings, checks them, and fills in the defaults of local or public mode.
// It warns of mistyped variables on remarks.
func (f *Flags) Config(remarks io.Writer) (server.Config, error) {
	for _, warning := range settings.MistypedVariables(f.set) {
		output.Warn(remarks, warning)
	}
	if err := f.Load(); err != nil {
		return server.Config{}, err
	}

	config := server.Config{Timeouts: httptap.DefaultTimeouts}
	// Each step may use what the steps before it have set.
	steps := []func(*server.Config) error{
		f.readSite,
		f.readListeners,
		f.readFront,
		f.readOperation,
		f.readCaps,
		f.readStore,
		f.readLabKey,
		f.readDownloads,
		f.readResolver,
		f.readCertificate,
		f.readCertificateNames,
		f.readPublicIPs,
		f.readTools,
	}
	for _, step := range steps {
		if err := step(&config); err != nil {
			return server.Config{}, err
		}
	}
	return config, nil
}

// distinct keeps the first of equal items, in their order.
func distinct[T comparable](items []T) []T {
	var kept []T
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
