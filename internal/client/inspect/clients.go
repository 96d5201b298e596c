package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"dyetrace/internal/rules"
)

// maxTallied bounds the clients, hosts and sources that a Tally tells apart, all together.
const maxTallied = 200_000

// Client is all hellos with one JA4. JA3 would split a browser that shuffles its extensions into as many clients as it has connections.
type Client struct {
	JA4    string `json:"ja4"`
	Hellos int    `json:"hellos"`
	// Client is what the first of them looks like.
	Client rules.Client `json:"client"`
	// Hosts are the server names that were asked for, or else the servers' addresses. Both lists have the most frequent first.
	Hosts   []Count `json:"hosts"`
	Sources []Count `json:"sources"`
}

// Count is how many hellos had a name or an address.
type Count struct {
	Name   string `json:"name"`
	Hellos int    `json:"hellos"`
}

// Tally groups flows by client. The zero value is ready.
type Tally struct {
	clients map[string]*clientCounts
	entries int
	// LeftOut counts the hellos that are missing from a list, because the tally was full.
	LeftOut int
}

type clientCounts struct {
	named          rules.Client
	hellos         int
	hosts, sources map[string]int
}

// Add leaves out a flow without a hello, and a connection's second hello.
func (t *Tally) Add(flow Flow) {
	if flow.TLS.TLS == nil || flow.Retry {
		return
	}
	client := t.clients[flow.TLS.JA4]
	if client == nil && t.entries >= maxTallied {
		t.LeftOut++
		return
	}
	if client == nil {
		client = t.addClient(flow.TLS.JA4)
		client.named = flow.Client
	}
	client.hellos++
	const longestName = 253
	host := cmp.Or(flow.TLS.ClientHello.SNI, flow.Destination.Addr().String())
	hasHost := t.increase(client.hosts, strings.Clone(host[:min(len(host), longestName)]))
	hasSource := t.increase(client.sources, flow.Source.Addr().String())
	if !hasHost || !hasSource {
		t.LeftOut++
	}
}

func (t *Tally) addClient(ja4 string) *clientCounts {
	if t.clients == nil {
		t.clients = map[string]*clientCounts{}
	}
	client := &clientCounts{hosts: map[string]int{}, sources: map[string]int{}}
	t.clients[strings.Clone(ja4)] = client
	t.entries++
	return client
}

// increase reports false if there is no room for a new name.
func (t *Tally) increase(counts map[string]int, name string) bool {
	if counts[name] == 0 {
		if t.entries >= maxTallied {
			return false
		}
		t.entries++
	}
	counts[name]++
	return true
}

// Clients returns the most frequent first.
func (t *Tally) Clients() []Client {
	clients := []Client{}
	for ja4, counts := range t.clients {
		clients = append(clients, Client{
			JA4: ja4, Hellos: counts.hellos, Client: counts.named, Hosts: ranked(counts.hosts), Sources: ranked(counts.sources),
		})
	}
	slices.SortFunc(clients, func(a, b Client) int { return cmp.Or(b.Hellos-a.Hellos, cmp.Compare(a.JA4, b.JA4)) })
	return clients
}

func ranked(counts map[string]int) []Count {
	list := []Count{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, Count{name, counts[name]})
	}
	slices.SortStableFunc(list, func(a, b Count) int { return b.Hellos - a.Hellos })
	return list
}
