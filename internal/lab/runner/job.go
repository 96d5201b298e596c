// Package runner acts scenarios out in the sandbox, and records them in a bundle.
package runner

// Job is a run as the user asked for it.
type Job struct {
	Client       string
	Firewall     string // nftables rules, or empty
	FirewallName string
	Scenarios    []string
	Repetitions  int
	Browsers     []string
	Tool         string // this program's name and version
}

// Title names what is tested.
func (j Job) Title() string {
	if j.Firewall == "" {
		return j.Client
	}
	return j.Client + " with " + j.FirewallName
}

// Check is one thing that a run needs of the machine.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Package is Debian's, for a program.
	Package string `json:"package,omitempty"`
}
