package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// A boundary says what the packages in a folder may import from this project. They may always import each other, and the basics.
type boundary struct {
	folder    string
	mayImport string // folders, parted by spaces
	reason    string
}

// basics know nothing of the product.
const basics = "ipaddr files terminal savedsyn"

// boundaries has a row for each top-level folder. A row for a folder inside one narrows that further.
var boundaries = []boundary{
	{"expect", "", "Every test uses it."},
	{"terminal", "", "It is a basic."},
	{"ipaddr", "", "It is a basic."},
	{"files", "", "It is a basic."},
	{"savedsyn", "", "It is a basic."},
	{"capture", "", "It reads anyone's captures."},
	{"fingerprint", "", "The parsers must work on a capture file as on a socket."},
	{"netsim", "", "The tests and the lab both build networks with it."},
	{"device", "capture fingerprint netsim", "It must work without a server or a lab."},
	{"api", "fingerprint rules", "Both ends of a connection import it."},
	{"api/evidence", "fingerprint", "Evidence records what happened, and holds no judgement."},
	{"rules", "api/evidence", "A rule is a function of evidence alone, so that a saved record can be judged again."},
	{"ipdata", "api/evidence", "It looks addresses up, and leaves the conclusions to the rules."},
	{"client", "api rules fingerprint capture ipdata device", "A client works with any server, and needs none of its code."},
	{"client/publicstun", "api/evidence client/dial", "It collects, and does not judge."},
	{"server", "api rules fingerprint ipdata client/dial client/publicstun device/audit", "Only local mode and doctor are clients."},
	{"server/httptap", listener, listenersOnlyCollect},
	{"server/quictap", listener, listenersOnlyCollect},
	{"server/dnsserver", listener, listenersOnlyCollect},
	{"server/stunserver", listener, listenersOnlyCollect},
	{"server/tracker", listener, listenersOnlyCollect},
	{"server/visit", "api/evidence", "The store keeps evidence, and does not judge it."},
	{"server/tools", "api/evidence", "A tool does its work without knowing of routes or pages."},
	{"lab", "api capture device ipdata netsim server/certs", "The lab reaches a server only over the network."},
	{"lab/scenario", "lab/probe/dye", "A scenario is data, which rigs act out and the judge holds bundles to."},
	{"lab/bundle", "device/firewall device/system lab/probe/dye lab/scenario", "A bundle records what happened, and holds no judgement."},
	{"lab/probe", "api device netsim/process lab/bundle lab/scenario", "A probe is sent in the same way on every rig."},
	{"lab/probe/dye", "", "Senders and readers of probes both need their names."},
	{"lab/snapshot", "device/resolvers netsim/process lab/bundle", "It reads a machine's state, and changes nothing."},
	{"lab/testbed", "api/zone netsim server/certs " + recording, "The simulated networks know nothing of the VPN that crosses them."},
	{"lab/vpn", "device netsim server/certs lab/snapshot lab/testbed " + recording, "A VPN client must not know what verdict it should get."},
	{"lab/rig", "api capture device netsim lab/snapshot lab/testbed lab/vpn " + recording, "A rig does what the runner asks of it."},
	{"lab/run", "api capture device netsim/process lab/judge lab/rig lab/vpn " + recording, "Only a rig may build or touch a network."},
	{
		"lab/launch", "device/system netsim lab/rig lab/run lab/snapshot lab/testbed " + recording,
		"It starts a run, and leaves the rest to the runner.",
	},
	{"lab/importer", "api/evidence capture device/system " + reading, "It turns other tools' files into evidence, and runs nothing."},
	{"lab/judge", "api/evidence capture device/firewall " + reading, "A verdict follows from the bundle alone."},
	{"lab/report", "lab/bundle lab/judge", "A report shows a result, and decides nothing."},
	{"lab/publish", "capture lab/judge lab/report " + reading, "Only a stored bundle can be reviewed and published."},
	{
		"lab/compare", "api/evidence ipdata lab/judge lab/publish lab/report lab/run lab/vpn/driver " + recording,
		"It lines up ordinary runs, and takes every verdict from the judge.",
	},
	{"cli", "api rules fingerprint capture ipdata client server device netsim lab", "Commands parse, call and print."},
	{"cli/exit", "", "Every command uses it."},
	{"cli/output", "", "Every command uses it."},
	{"cli/settings", "cli/exit", "It knows how settings are given, and nothing of any one setting."},
}

const (
	listener             = "api/evidence api/problem api/zone fingerprint server/observe server/datagram server/limits"
	listenersOnlyCollect = "A listener collects. It neither stores nor judges."

	// These are what the lab needs to read a bundle, and to record one.
	reading   = "lab/bundle lab/scenario lab/probe/dye"
	recording = "lab/bundle lab/scenario lab/probe"
)

// Pure packages open no socket or file, and write no log.
var (
	pureFolders    = []string{"fingerprint", "api/evidence", "rules", "lab/judge"}
	impurePackages = []string{"net", "net/http", "os", "log", "log/slog"}
)

func isIn(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") })
}

// importsByPackage leaves out tests, and the packages that serve only tests.
func importsByPackage(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	expect.NoError(t, filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		pkg := path.Dir(filepath.ToSlash(file))
		if err != nil || filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") || strings.HasSuffix(pkg, "test") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			imports[pkg] = append(imports[pkg], imported)
		}
		return nil
	}))
	return imports
}

func TestImportsKeepToTheirBoundaries(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		applying := slices.DeleteFunc(slices.Clone(boundaries), func(b boundary) bool { return !isIn(pkg, b.folder) })
		if len(applying) == 0 {
			t.Errorf("%s is in no folder that has a boundary", pkg)
		}
		for _, b := range applying {
			allowed := strings.Fields(b.folder + " " + basics + " " + b.mayImport)
			for _, imported := range imports {
				other, isOurs := strings.CutPrefix(imported, "dyetrace/internal/")
				if isOurs && !isIn(other, allowed...) {
					t.Errorf("%s must not import %s. %s", pkg, other, b.reason)
				}
			}
		}
	}
}

func TestPurePackagesTouchNothing(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		for _, imported := range imports {
			if isIn(pkg, pureFolders...) && slices.Contains(impurePackages, imported) {
				t.Errorf("%s must not import %s", pkg, imported)
			}
		}
	}
}
