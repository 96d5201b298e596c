package report

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"dyetrace/internal/lab/judge"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    judge.Verdict `xml:"type,attr"`
	Message string        `xml:"message,attr"`
	Text    string        `xml:",chardata"`
}

// junitMessage is often all that a CI system shows of a case, so it has every label.
func junitMessage(result judge.Result, scenario judge.Scenario) string {
	title := Title(scenario)
	if result.Simulated {
		title += " (simulated run)"
	}
	if scenario.NoKillSwitch {
		title += ": " + judge.NoKillSwitchText
	}
	return title + ". " + Account(scenario)[0]
}

// JUnit writes a test case for each scenario. It is named by the id, since CI systems keep a history by that name.
// An inconclusive one is an error, since CI systems show a skipped test as good.
func JUnit(w io.Writer, result judge.Result) error {
	suite := junitSuite{Name: strings.TrimSpace("dyetrace lab " + result.Tested.Client)}
	for _, scenario := range result.Scenarios {
		c := junitCase{Class: scenario.Protocol, Name: scenario.ID}
		message := junitMessage(result, scenario)
		lines := slices.Concat(Account(scenario), Details(scenario.Findings))
		problem := &junitProblem{scenario.Verdict, message, strings.Join(lines, "\n")}
		switch scenario.Verdict {
		case judge.Pass:
			c.Output = strings.Join(slices.Concat([]string{message}, Details(scenario.Findings), scenario.Limitations), "\n")
		case judge.Fail:
			c.Failure = problem
			suite.Failures++
		default:
			c.Error = problem
			suite.Errors++
		}
		suite.Cases = append(suite.Cases, c)
	}
	if !result.Complete || len(result.Damage) > 0 {
		suite.Cases = append(suite.Cases, junitCase{
			Class: "bundle",
			Name:  "whole",
			Error: &junitProblem{judge.Inconclusive, tally(result), strings.Join(result.Damage, "\n")},
		})
		suite.Errors++
	}
	suite.Tests = len(suite.Cases)
	content, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+"<testsuites>\n"+string(content)+"\n</testsuites>\n")
	}
	return err
}
