package lab

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

type listFlags struct {
	asJSON bool
}

// listDocument is what `lab list --json` prints.
type listDocument struct {
	Schema int `json:"schema"`
	scenario.Catalog
	Clients []vpn.Reference `json:"clients"`
}

func listCommand() *cobra.Command {
	var f listFlags
	command := &cobra.Command{
		Use:       "list [TEST]",
		Short:     "Show the scenarios and the reference clients, or one test in full",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: protocolIDs(),
		RunE:      f.run,
	}
	output.JSONFlag(command.Flags(), &f.asJSON)
	return command
}

func protocolIDs() []string {
	var ids []string
	for _, protocol := range scenario.Load().Protocols {
		ids = append(ids, protocol.ID)
	}
	return ids
}

func (f *listFlags) run(command *cobra.Command, args []string) error {
	catalog := scenario.Load()
	text := describeCatalog(catalog)
	if len(args) > 0 {
		ids := protocolIDs()
		index := slices.Index(ids, args[0])
		if index < 0 {
			hint := settings.Suggest(args[0], ids, "the tests are "+strings.Join(ids, ", "))
			return exit.Usage(fmt.Errorf("unknown test %q", args[0]), hint)
		}
		catalog.Protocols = catalog.Protocols[index : index+1]
		text = describeProtocol(catalog.Protocols[0])
	}
	if f.asJSON {
		return output.JSON(command.OutOrStdout(), listDocument{Schema: schema, Catalog: catalog, Clients: vpn.References()})
	}
	_, err := io.WriteString(command.OutOrStdout(), text)
	return err
}

func describeCatalog(catalog scenario.Catalog) string {
	var out strings.Builder
	for _, protocol := range catalog.Protocols {
		out.WriteString(describeScenarios(protocolHeading(protocol), protocol.Scenarios))
	}
	out.WriteString(describeScenarios("Observations, which have no verdict", catalog.Observations))
	out.WriteString("Reference clients, for --vpn\n")
	for _, client := range vpn.References() {
		fmt.Fprintf(&out, "  %-24s %s with %s\n", client.Name, client.App, client.Mode)
	}
	return out.String()
}

func describeProtocol(protocol *scenario.Protocol) string {
	var out strings.Builder
	out.WriteString(protocolHeading(protocol) + "\n")
	out.WriteString(protocol.Purpose + "\n\n")
	out.WriteString(indentedList("Scope", protocol.Scope) + "\n")
	out.WriteString(indentedList("Evidence", protocol.Evidence) + "\n")
	out.WriteString(describeScenarios("Scenarios", protocol.Scenarios))
	out.WriteString(indentedList("Limits", protocol.Limitations))
	return out.String()
}

func protocolHeading(protocol *scenario.Protocol) string {
	return fmt.Sprintf("%s %s (repetitions for a pass: %d)", protocol.ID, protocol.Version, protocol.Repetitions)
}

func describeScenarios(heading string, scenarios []scenario.Scenario) string {
	var out strings.Builder
	for _, s := range scenarios {
		fmt.Fprintf(&out, "  %-24s %s\n", s.ID, s.Title)
		fmt.Fprintf(&out, "  %-24s %s.\n", "", strings.Join(s.Actions, ". "))
		if s.Pass != "" {
			fmt.Fprintf(&out, "  %-24s Pass: %s\n", "", s.Pass)
		}
	}
	return heading + "\n" + out.String() + "\n"
}

func indentedList(heading string, items []string) string {
	return heading + "\n  " + strings.Join(items, "\n  ") + "\n"
}
