package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/terminal"
)

// This file puts the table into words, which the terminal and the page share.

// cell is one place in the table. Its tone is the verdict whose colour it takes, or empty.
type cell struct {
	Text    string
	Tone    judge.Verdict
	Details []string
}

var unknown = cell{Text: "unknown"}

// column has a cell for each row.
type column struct {
	Title  string
	IsTest bool
	Cells  []cell
}

// columns begins with the providers' names, and leaves out a test that none of them ran.
func (t Table) columns() []column {
	var all []column
	add := func(title string, isTest bool, cellOf func(Row) cell) {
		added := column{Title: title, IsTest: isTest}
		for _, row := range t.Rows {
			added.Cells = append(added.Cells, cellOf(row))
		}
		all = append(all, added)
	}
	add("Provider", false, nameCell)
	add("IPv6", false, ipv6Cell)
	add("Exit", false, func(row Row) cell { return ownersCell(row.Exits) })
	add("On VPN lists", false, listingCell)
	add("Resolver", false, resolverCell)
	add("Connects in", false, func(row Row) cell { return timingCell(row.Connect) })
	add("Recovers in", false, func(row Row) cell { return timingCell(row.Recover) })
	for _, protocol := range scenario.Load().Protocols {
		if slices.ContainsFunc(t.Rows, func(row Row) bool { return row.test(protocol.ID) != nil }) {
			add(protocol.Title+" test", true, func(row Row) cell { return testCell(row, protocol.ID) })
		}
	}
	return all
}

func (r Row) test(id string) *Test {
	i := slices.IndexFunc(r.Tests, func(test Test) bool { return test.ID == id })
	if i < 0 {
		return nil
	}
	return &r.Tests[i]
}

var stateWords = map[State]string{NotConnected: "did not connect", Unfinished: "unfinished", NotRun: "not run"}

func nameCell(row Row) cell {
	name := cell{Text: row.Name}
	if row.Simulated {
		name.Details = append(name.Details, "simulated")
	}
	if row.State != Done {
		name.Details = append(name.Details, stateWords[row.State])
	}
	return name
}

func ipv6Cell(row Row) cell {
	if row.IPv6OnlyDNS {
		return cell{Text: string(row.IPv6), Tone: judge.Fail, Details: []string{"DNS queries only"}}
	}
	if row.IPv6 == judge.Leaked {
		return cell{Text: string(row.IPv6), Tone: judge.Fail}
	}
	return cell{Text: cmp.Or(string(row.IPv6), unknown.Text)}
}

// ownersCell names each operator and place once. An address whose operator is unknown stands for itself.
func ownersCell(addresses []Address) cell {
	if len(addresses) == 0 {
		return unknown
	}
	var operators, places, unowned []string
	for _, address := range addresses {
		places = appendOnce(places, address.place())
		if address.ASN == 0 {
			unowned = append(unowned, address.Address.String())
		} else {
			operators = appendOnce(operators, cmp.Or(address.Operator, fmt.Sprint("AS", address.ASN)))
		}
	}
	if len(unowned) > 0 {
		operators = append(operators, "unknown operator")
	}
	return cell{Text: terminal.List(operators), Details: slices.Concat(firstFew(places), firstFew(unowned))}
}

func (a Address) place() string {
	if a.City != "" && a.Country != "" {
		return a.City + ", " + a.Country
	}
	return cmp.Or(a.City, a.Country, "unknown place")
}

func appendOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// firstFew is for a large resolver, which asks from dozens of addresses.
func firstFew(items []string) []string {
	const most = 3
	if len(items) <= most {
		return items
	}
	return append(slices.Clone(items[:most-1]), fmt.Sprintf("and %d more", len(items)-most+1))
}

func resolverCell(row Row) cell {
	owners := ownersCell(row.Resolvers)
	if slices.ContainsFunc(row.Resolvers, func(resolver Address) bool { return resolver.AlsoWithoutVPN }) {
		owners.Tone = judge.Inconclusive
		owners.Details = append(owners.Details, "also used without the VPN")
	}
	return owners
}

var listingWords = map[Listing]string{Listed: "listed", NearListed: "near listed servers", Unlisted: "not listed"}

// listingCell tells the IP versions apart if they differ, since many lists have no IPv6 addresses.
func listingCell(row Row) cell {
	var answers, byVersion []string
	for _, exit := range row.Exits {
		answer := cmp.Or(listingWords[exit.Listing], unknown.Text)
		answers = appendOnce(answers, answer)
		byVersion = appendOnce(byVersion, fmt.Sprintf("IPv%d %s", ipaddr.Version(exit.Address), answer))
	}
	switch len(answers) {
	case 0:
		return unknown
	case 1:
		return cell{Text: answers[0]}
	}
	return cell{Text: byVersion[0], Details: byVersion[1:]}
}

func timingCell(timing Timing) cell {
	median := fmt.Sprintf("%.1f s", float64(timing.MedianMS)/1000)
	switch {
	case timing.Samples == 0 && timing.Failures == 0:
		return unknown
	case timing.Samples == 0:
		return cell{Text: "did not recover", Tone: judge.Inconclusive}
	case timing.Failures > 0:
		failures := fmt.Sprintf("%d of %d did not", timing.Failures, timing.Failures+timing.Samples)
		return cell{Text: median, Tone: judge.Inconclusive, Details: []string{failures}}
	}
	return cell{Text: median}
}

func verdictCell(verdict judge.Verdict, noKillSwitch bool) cell {
	labelled := cell{Text: judge.Label(verdict, noKillSwitch), Tone: verdict}
	if noKillSwitch {
		labelled.Tone = judge.Inconclusive
	}
	return labelled
}

func testCell(row Row, id string) cell {
	test := row.test(id)
	if test == nil {
		return cell{Text: "not run"}
	}
	labelled := verdictCell(test.Verdict, test.NoKillSwitch)
	passed := 0
	for _, s := range test.Scenarios {
		if s.Verdict == judge.Pass {
			passed++
		}
	}
	if test.Verdict != judge.Pass {
		labelled.Details = []string{fmt.Sprintf("%d of %d passed", passed, len(test.Scenarios)+len(test.NotRun))}
	}
	if len(test.NotRun) > 0 {
		labelled.Details = append(labelled.Details, fmt.Sprintf("%d not run", len(test.NotRun)))
	}
	if id == "webrtc" && row.ExposedWithMicrophone {
		labelled.Details = append(labelled.Details, "exposed with a microphone")
	}
	return labelled
}

// Name is the scenario's title, with a word on a fault that was only simulated.
func (s Scenario) Name() string {
	if s.Simulated {
		return s.Title + " (simulated)"
	}
	return s.Title
}

// notes returns the sentences that hold for one provider as a whole.
func (r Row) notes() (notes []string) {
	if r.State != Done {
		notes = append(notes, report.Sentence(stateWords[r.State]+": "+r.Problem))
	}
	if r.Simulated {
		notes = append(notes, report.Sentence(judge.SimulatedText))
	}
	if r.PlainFile {
		notes = append(notes, report.Sentence(judge.NoKillSwitchText))
	}
	if r.ExposedWithMicrophone {
		notes = append(notes, judge.MicrophoneText)
	}
	return notes
}

// notes returns the sentences that explain the table.
func (t Table) notes() []string {
	notes := []string{
		"A provider's file is run by the lab's own client, so its row says nothing about the provider's app. " +
			"The Wi-Fi and cellular links are simulated, behind this machine's connection.",
		"Times are medians, and may rest on one try. Recovery is timed from a move to another network. " +
			"The lab's own client stays down for 0.5 s after a fault, which counts towards recovery and towards the length of a leak.",
	}
	var notRun []string
	var lacksKillSwitch, lacksOwner, lacksIPv6Verdict bool
	for _, row := range t.Rows {
		ipv6Test := row.test("ipv6")
		lacksIPv6Verdict = lacksIPv6Verdict || row.IPv6 != "" && ipv6Test != nil && ipv6Test.Verdict == judge.Inconclusive
		lacksOwner = lacksOwner || slices.ContainsFunc(row.Exits, func(exit Address) bool { return exit.ASN == 0 })
		for _, test := range row.Tests {
			lacksKillSwitch = lacksKillSwitch || test.NoKillSwitch
			for _, id := range test.NotRun {
				notRun = appendOnce(notRun, judge.ScenarioTitle(id))
			}
		}
	}
	if lacksKillSwitch {
		notes = append(notes, `"No kill switch" means that traffic got out only while the tunnel was down or bypassed, and that the file `+
			"has nothing to stop it. That is not the provider's failure.")
	}
	if lacksIPv6Verdict {
		notes = append(notes, "The IPv6 column is for an ordinary network. The IPv6 test also takes networks without IPv4, "+
			"and is inconclusive if the VPN cannot connect there.")
	}
	if len(notRun) > 0 {
		notes = append(notes, "A test passes only if all of its scenarios do. Not run: "+strings.Join(notRun, "; ")+".")
	}
	if lacksOwner {
		notes = append(notes, "Operators, places and VPN lists come from the IP data on this machine, which 'dyetrace data update' fetches.")
	}
	return notes
}
