package check

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/check"
)

// Shared is the part of check's flags that another command takes, to run checks of its own.
type Shared struct {
	flags checkFlags
	all   *pflag.FlagSet
}

// Share adds those flags to a command's.
func Share(into *pflag.FlagSet) *Shared {
	var owner cobra.Command
	s := &Shared{all: owner.Flags()}
	f := &s.flags
	f.declare(&owner)
	f.watch = true
	for _, setting := range s.expectations() {
		setting.AddTo(into, setting.Usage())
	}
	for _, setting := range []settings.Setting{
		f.ca.Setting, f.server.DataDir.Setting, f.server.PublicSTUN.Setting, f.server.Whoami.Setting,
		f.server.TreatAsPublic.Setting, f.server.Sources.Setting, f.server.Offline.Setting,
	} {
		setting.AddTo(into, setting.Usage())
	}
	return s
}

func (s *Shared) expectations() []settings.Setting {
	f := &s.flags
	return []settings.Setting{
		f.expectedASNs.Setting, f.expectedCountries.Setting, f.expectedResolvers.Setting, f.expectedPorts.Setting, f.baseline.Setting,
	}
}

// RefuseExpectations returns an error if something is expected, although no check will run.
func (s *Shared) RefuseExpectations(hint string) error {
	expectations := s.expectations()
	i := slices.IndexFunc(expectations, settings.Setting.Given)
	if i < 0 {
		return nil
	}
	return expectations[i].Invalid(errors.New("it needs a check from outside"), hint)
}

// Read returns the options of a check against the server in args, or without one against public services.
// The caller closes their Data, if there is any.
func (s *Shared) Read(command *cobra.Command, args []string) (check.Options, error) {
	p, err := s.flags.readPlan(s.all, args)
	if err != nil {
		return check.Options{}, err
	}
	p.AuditMachine = false // The other command looks at this machine in its own way.
	err = s.flags.prepare(command, &p.Options)
	return p.Options, err
}
