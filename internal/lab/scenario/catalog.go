package scenario

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

// Catalog is everything that the lab can run.
type Catalog struct {
	Protocols    []*Protocol `json:"protocols" toml:"protocol"`
	Observations []Scenario  `json:"observations" toml:"observation"`
}

//go:embed protocols.toml
var data string

// Load returns the catalog, which callers must not change.
var Load = sync.OnceValue(func() Catalog {
	var file catalogFile
	if err := toml.NewDecoder(strings.NewReader(data)).DisallowUnknownFields().Decode(&file); err != nil {
		panic(err)
	}
	for _, protocol := range file.Protocols {
		file.complete(protocol)
		for _, earlier := range protocol.Earlier {
			earlier.ID = protocol.ID
			earlier.Title = protocol.Title
			earlier.Purpose = protocol.Purpose
			if earlier.Scope == nil {
				earlier.Scope = protocol.Scope
			}
			earlier.Repetitions = protocol.Repetitions
			earlier.Needs = protocol.Needs
			cameLater := func(s Scenario) bool { return slices.Contains(s.AbsentFrom, earlier.Version) }
			earlier.Scenarios = slices.DeleteFunc(slices.Clone(protocol.Scenarios), cameLater)
			file.complete(earlier)
		}
	}
	completeScenarios(file.Observations, nil)
	return file.Catalog
})

// catalogFile is the content of protocols.toml.
type catalogFile struct {
	Catalog
	// Limitations has the sentence for each key.
	Limitations map[string]string
	// WithoutProber has the keys that replace others in a run without the lab's own prober.
	WithoutProber map[string]string `toml:"without_prober"`
}

func (f catalogFile) complete(protocol *Protocol) {
	completeScenarios(protocol.Scenarios, protocol)
	for _, key := range protocol.LimitationKeys {
		protocol.Limitations = append(protocol.Limitations, f.limitation(key))
		protocol.limitationsWithoutProber = append(protocol.limitationsWithoutProber, f.limitation(cmp.Or(f.WithoutProber[key], key)))
	}
}

func (f catalogFile) limitation(key string) string {
	sentence, ok := f.Limitations[key]
	if !ok {
		panic("protocols.toml has no limitation " + key)
	}
	return sentence
}

func completeScenarios(scenarios []Scenario, protocol *Protocol) {
	for i := range scenarios {
		scenarios[i].Protocol = protocol
		if scenarios[i].Networks == nil {
			scenarios[i].Networks = []Network{DualStack}
		}
	}
}

// All returns the scenarios in order, and then the observations.
func All() (all []Scenario) {
	for _, protocol := range Load().Protocols {
		all = append(all, protocol.Scenarios...)
	}
	return append(all, Load().Observations...)
}

// Find returns the scenario or observation with an id.
func Find(id string) (Scenario, bool) {
	all := All()
	i := slices.IndexFunc(all, func(s Scenario) bool { return s.ID == id })
	if i >= 0 {
		return all[i], true
	}
	return Scenario{}, false
}

// Names returns what Select accepts.
func Names() (names []string) {
	for _, protocol := range Load().Protocols {
		names = append(names, protocol.ID)
	}
	for _, scenario := range All() {
		names = append(names, scenario.ID)
	}
	return names
}

// UnknownError is a name that is no scenario's and no protocol's.
type UnknownError struct{ Name string }

func (e *UnknownError) Error() string { return fmt.Sprintf("unknown scenario %q", e.Name) }

// Select returns the named scenarios, those of the named protocols, and the
// observations that go with them. No name selects everything.
func Select(names []string) (selected []Scenario, err error) {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, &UnknownError{name}
		}
	}
	for _, s := range All() {
		accompanies := func(other Scenario) bool { return other.Protocol != nil && slices.Contains(s.With, other.Protocol.ID) }
		isNamed := slices.Contains(names, s.ID) || s.Protocol != nil && slices.Contains(names, s.Protocol.ID)
		if len(names) == 0 || isNamed || slices.ContainsFunc(selected, accompanies) {
			selected = append(selected, s)
		}
	}
	return selected, nil
}
