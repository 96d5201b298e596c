package site

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/dnslookup"
)

// pageCatalog is the words of the tools' pages, and the glossary that they link to.
type pageCatalog struct {
	Tools []toolPage `toml:"tool"`
	Terms []term     `toml:"term"`
}

type toolPage struct {
	ID, Title, Lead string
	// Test is set if the tool is one of the report's tests. Its page then loads the report's script.
	Test          bool
	Limits, Terms []string
	// NoZone takes the place of Lead and Limits on a site that has no name server.
	NoZone struct {
		Lead   string
		Limits []string
	} `toml:"no_zone"`
}

func (t toolPage) withoutZone() *toolPage {
	t.Lead, t.Limits = t.NoZone.Lead, t.NoZone.Limits
	return &t
}

type term struct{ ID, Name, Text string }

var catalog = sync.OnceValue(func() *pageCatalog {
	var c pageCatalog
	content, _ := pageFiles.ReadFile("pages/catalog.toml")
	if err := toml.NewDecoder(bytes.NewReader(content)).DisallowUnknownFields().Decode(&c); err != nil {
		panic(err)
	}
	return &c
})

func (c *pageCatalog) tool(id string) *toolPage {
	if i := slices.IndexFunc(c.Tools, func(t toolPage) bool { return t.ID == id }); i >= 0 {
		return &c.Tools[i]
	}
	return nil
}

// Term returns the glossary entry with that id. For an unknown id it returns nil, which makes the template fail.
func (c *pageCatalog) Term(id string) *term {
	if i := slices.IndexFunc(c.Terms, func(t term) bool { return t.ID == id }); i >= 0 {
		return &c.Terms[i]
	}
	return nil
}

// Glossary returns the terms in the order of their names.
func (c *pageCatalog) Glossary() []term {
	return slices.SortedFunc(slices.Values(c.Terms),
		func(a, b term) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
}

// ToolData is what a tool's script needs to know of this server.
type ToolData struct {
	ID string `json:"id"`
	// Off says why the tool cannot be used here.
	Off string `json:"off,omitempty"`
	// Asks names the third parties that it will ask.
	Asks []string `json:"asks"`
	// OtherFamily is the same page over the IP version that the visitor did not come by.
	OtherFamily string `json:"other_family,omitempty"`

	Page *toolPage `json:"-"`
}

func (s *site) toolData(r *http.Request, tool *toolPage) *ToolData {
	data := &ToolData{ID: tool.ID, Asks: []string{}, Page: tool}
	other := 4
	if routing.Source(r).Is4() {
		other = 6
	}
	if host := s.family(other).Web; host != "" {
		data.OtherFamily = s.Origin(host) + "/tools/" + tool.ID
	}
	on := true
	switch tool.ID {
	case "dns-leak":
		if s.LacksZone() {
			data.Page = tool.withoutZone()
		}
	case "blacklist":
		data.Asks = append(data.Asks, s.Tools.Blocklists.Names()...)
		on = len(data.Asks) > 0
	case "dns-lookup", "reverse-dns":
		for _, resolver := range s.Tools.Resolvers {
			data.Asks = append(data.Asks, dnslookup.Name(resolver))
		}
		on = len(data.Asks) > 0
	case "ports":
		if s.Tools.Dialer.Check(routing.Source(r)) != nil {
			data.Off = "This server sees you as " + routing.Source(r).String() +
				", which is its own address or not a public one. To check your ports it has to be out on the internet."
		}
	case "torrent":
		on = s.Tracker != nil
		if !s.IsPublic() && routing.Source(r).IsLoopback() {
			data.Off = "This server runs on your own computer, so it cannot see what trackers on the internet see. " +
				"This test needs a server in public mode."
		}
	case "proxy":
		on = s.Tools.ProxyChecker
		if s.judgePageOrigin(r) == "" {
			data.Off = "A proxy has to reach this server over plain HTTP from the internet, and it cannot. This tool needs a server in public mode."
		}
	}
	if !on {
		data.Off = "This server’s operator has turned this tool off."
	}
	return data
}
