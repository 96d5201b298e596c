package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/serveconfig"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/check"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/device/audit"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/terminal"
)

// addressFlags are for the one part of the command that asks anyone else.
type addressFlags struct {
	wanted bool
	// shared has the settings that it shares with serve.
	shared *serveconfig.Flags
	// own holds only those, so that no variable can set the audit's other flags.
	own *pflag.FlagSet
}

// askTimeout is for public servers that do not answer.
const askTimeout = 5 * time.Second

func (f *addressFlags) declare(flags *pflag.FlagSet) {
	const prefix = "with --addresses: "
	flags.BoolVar(&f.wanted, "addresses", false, "also ask public STUN servers which addresses the internet sees")
	f.shared = serveconfig.Unattached()
	f.own = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.shared.PublicSTUN.AddTo(f.own, prefix+"`HOST:PORT` that it asks; repeatable")
	f.shared.DataDir.AddTo(f.own, prefix+f.shared.DataDir.Usage())
	f.shared.TreatAsPublic.AddTo(f.own, prefix+f.shared.TreatAsPublic.Usage())
	f.shared.Offline.AddTo(f.own, "refuse --addresses; the audit itself never goes online")
	flags.AddFlagSet(f.own)
}

// asker returns the public addresses, with their operators as far as the local IP data knows them.
type asker func(ctx context.Context, remarks io.Writer) []evidence.Endpoint

// read returns nil unless the addresses were asked for.
func (f *addressFlags) read() (asker, error) {
	if !f.wanted {
		return nil, nil
	}
	if err := settings.LoadVariables(f.own); err != nil {
		return nil, err
	}
	if f.shared.Offline.On() {
		return nil, exit.Usage(errors.New("--addresses asks public servers, which --offline forbids"), "leave one of them out")
	}
	services, servicesErr := f.shared.ReadPublicServices()
	dir, dirErr := f.shared.ReadDataDir()
	classifier, classifierErr := f.shared.ReadClassifier()
	if err := errors.Join(servicesErr, dirErr, classifierErr); err != nil {
		return nil, err
	}
	if len(services.STUN) == 0 {
		return nil, f.shared.PublicSTUN.Invalid(errors.New("with none, there is nobody to ask"), "name a STUN server")
	}
	return func(ctx context.Context, remarks io.Writer) []evidence.Endpoint {
		_, _ = fmt.Fprintf(remarks, "Asking %s, who will see this machine's addresses.\n", strings.Join(services.STUN, " and "))
		data, _ := ipdata.Open(string(dir), classifier) // Without a damaged file, an address is shown without its operator.
		defer func() { _ = data.Close() }()
		if !data.KnowsNetworks() {
			_, _ = fmt.Fprintln(remarks, "There is no IP data here to name their operators. Get it with 'dyetrace data update'.")
		}
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		outside := publicstun.Measure(ctx, publicstun.Services{STUN: services.STUN})
		outside.Describe(data.Lookup)
		return append([]evidence.Endpoint{}, outside.Addresses...)
	}, nil
}

// document is what --json prints.
type document struct {
	audit.Report
	// Addresses is nil unless they were asked for.
	Addresses []evidence.Endpoint `json:"addresses,omitzero"`
}

func describeAddresses(style terminal.Style, addresses []evidence.Endpoint) string {
	if addresses == nil {
		return ""
	}
	if len(addresses) == 0 {
		return "No STUN server answered, so the public addresses are unknown.\n"
	}
	var text strings.Builder
	for _, address := range addresses {
		text.WriteString(style.Wrap(0, "The internet sees "+check.Describe(address)+".") + "\n")
	}
	return text.String()
}
