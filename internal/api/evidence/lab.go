package evidence

import (
	"net/netip"
	"time"
)

// LabKeyHeader carries the lab key, since Authorization never passes a tap.
const LabKeyHeader = "Dyetrace-Lab-Key"

// The routes that a lab uses. A log's id, or a probe's label, follows after a slash.
const (
	LabLogsPath = "/api/v1/lab/logs"
	LabDyePath  = "/api/v1/lab/dye"
)

// LabEndpointPath describes the server to a lab.
const LabEndpointPath = "/api/v1/lab/endpoint"

// LabEndpoint is where a lab aims its probes. A port of 0 is a service that is off.
type LabEndpoint struct {
	Domain string `json:"domain"`
	// Host takes the place of Domain on a site without a zone.
	Host string `json:"host,omitempty"`
	// IPv4Name is a name of such a site that has no IPv6 address, if it has one.
	IPv4Name      string         `json:"ipv4_name,omitempty"`
	Addresses     []netip.Addr   `json:"addresses"`
	HTTPPort      uint16         `json:"http_port"`
	HTTPSPort     uint16         `json:"https_port"`
	DNSPort       uint16         `json:"dns_port"`
	STUNPort      uint16         `json:"stun_port"`
	TreatAsPublic []netip.Prefix `json:"treat_as_public"`
	Time          time.Time      `json:"time"` // by the server's clock
}

// The services at which a probe can arrive.
const (
	ServiceDNS  = "dns"
	ServiceHTTP = "http"
	ServiceSTUN = "stun"
)

// LabTicket opens a lab's log. As with a visit, the id is needed to read the log, and the token can only add to
// it.
type LabTicket struct {
	ID        string    `json:"id"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// LabLog is every probe that arrived under one token.
type LabLog struct {
	Arrivals []Arrival `json:"arrivals"`
	// Lost counts the arrivals that there was no room for.
	Lost int `json:"lost"`
}

// Arrival is one probe at the server.
type Arrival struct {
	Time    time.Time  `json:"time"`
	Probe   string     `json:"probe"` // what follows the token and its hyphen
	Service string     `json:"service"`
	Source  netip.Addr `json:"source"`
	Detail  string     `json:"detail,omitempty"` // a query's type
}

// The routes by which a lab talks to the watch page on a device that it cannot reach. The
// session's id follows the first after a slash, and the page's code the second.
const (
	LabPagesPath = "/api/v1/lab/pages"
	LabRelayPath = "/api/v1/lab/relay"
)

// PageTicket opens a page session. The id is the lab's secret; the URL holds the page's code.
type PageTicket struct {
	ID  string `json:"id"`
	URL string `json:"url"`
}

// PageOrders tell the page what to do.
type PageOrders struct {
	// Serial rises with each change of Labels or First.
	Serial int `json:"serial"`
	// Labels is absent while the page is to send no probes.
	Labels *PageLabels `json:"labels,omitempty"`
	First  int         `json:"first"`
	Say    string      `json:"say"`
}

// PageLabels holds the label of each kind of probe. The page completes a label with the probe's number, in eight
// digits.
type PageLabels struct {
	HTTPS4 string `json:"https4"`
	HTTPS6 string `json:"https6"`
	DNS    string `json:"dns"`
	TURN   string `json:"turn"`
}

// PageEvery is the time between the page's probes of one kind.
const PageEvery = 100 * time.Millisecond

// These are the types of report. The reports of a WebRTC gathering go under the label that was its TURN user name.
const (
	ReportProbe     = "probe"
	ReportGathering = "gathering"
	ReportCandidate = "candidate"
	ReportComplete  = "complete"
)

// PageReport is something that the page did or saw. Every time in a page session is in
// Unix milliseconds by the server's clock, which both ends follow.
type PageReport struct {
	Type  string `json:"type"`
	Label string `json:"label"`
	Time  int64  `json:"time"`
	Text  string `json:"text,omitempty"` // a probe's result, or a candidate's line
}

// PageVisitor is one load of the page.
type PageVisitor struct {
	Instance string `json:"instance"`
	Agent    string `json:"agent"`
	Name     string `json:"name"`
	Version  string `json:"version"`
}

// PageCall is what the page sends, several times a second.
type PageCall struct {
	Visitor PageVisitor `json:"visitor"`
	// From is the number of reports that this instance made before those in this call.
	From    int          `json:"from"`
	Reports []PageReport `json:"reports"`
	// Settled is the serial of the orders that the page follows. The page raises it only once it has no more reports
	// to make under earlier orders.
	Settled int `json:"settled"`
	// Done says that the instance has stopped, and that these are its last reports.
	Done bool `json:"done"`
}

// PageAnswer is the answer to a PageCall.
type PageAnswer struct {
	Time   int64      `json:"time"`
	Orders PageOrders `json:"orders"`
	// Received is the number of this instance's reports that the server has. The page need not send those again.
	Received int `json:"received"`
	// Replaced says that a newer instance has taken over.
	Replaced bool `json:"replaced"`
}

// RunnerCall is what the lab sends.
type RunnerCall struct {
	Orders PageOrders `json:"orders"`
	// Received is the number of reports that the lab has. The server then forgets those.
	Received int `json:"received"`
}

// RunnerAnswer is the answer to a RunnerCall.
type RunnerAnswer struct {
	Time    int64       `json:"time"`
	Visitor PageVisitor `json:"visitor"`
	Heard   int64       `json:"heard"` // when the visitor last called; 0 if there has been none
	// Reports are those that come after the ones that the lab has received.
	Reports []PageReport `json:"reports"`
	// Settled is the Settled of the page's last call. It is -1 while further reports may follow these.
	Settled int `json:"settled"`
}
