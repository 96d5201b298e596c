package rules

import "dyetrace/internal/api/evidence"

// Classification says what kind of connection an address belongs to, and why.
type Classification struct {
	Verdict Class    `json:"verdict"`
	Summary string   `json:"summary"`
	Reasons []string `json:"reasons"`

	Proxy            Indicator `json:"proxy"`
	VPN              Indicator `json:"vpn"`
	Tor              Indicator `json:"tor"`
	Hosting          Indicator `json:"hosting"`
	Relay            Indicator `json:"relay"`
	ResidentialProxy Indicator `json:"residential_proxy"`

	// NetworkType is hosting, mobile, isp, transit, education, government or business.
	NetworkType string `json:"network_type,omitempty"`
	// Operator is the VPN, proxy or relay service, where the data names one.
	Operator string `json:"operator,omitempty"`
	// Confidence and Risk run from 0 to 100. They are copied from a data file, and never computed here.
	Confidence *float64 `json:"confidence,omitempty"`
	Risk       *float64 `json:"risk,omitempty"`

	ReverseDNS evidence.ReverseDNS `json:"reverse_dns"`
}

// Class is the overall verdict on an address.
type Class string

// The four verdicts.
const (
	VPNOrHosting Class = "vpn_or_hosting"
	TorExit      Class = "tor"
	HomeOrMobile Class = "home_or_mobile"
	Unclear      Class = "unclear"
)

// Indicator is the answer to one question about an address.
type Indicator struct {
	Status  Detection         `json:"status"`
	Reason  string            `json:"reason"`
	Sources []evidence.Source `json:"sources"`
}

// Detection is the state of an Indicator.
type Detection string

// An indicator is NotDetected only if current data covers the address and does not list it.
// Without such data it is Undetermined.
const (
	Detected     Detection = "detected"
	NotDetected  Detection = "not_detected"
	Undetermined Detection = "unknown"
)
