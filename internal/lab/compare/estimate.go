package compare

import (
	"fmt"
	"time"

	"dyetrace/internal/lab/run"
)

// expectedSplit returns the expected time of the work that a job has done, and of the rest. Its bundle has begun so many scenarios.
func expectedSplit(job run.Job, begun int) (done, left time.Duration) {
	scenarios, _ := job.Selected() // The error was reported when the job was read.
	for i, s := range scenarios {
		expected := job.ExpectedTime(s)
		switch {
		case i < begun-1:
			done += expected
		case i == begun-1:
			done += expected / 2
			left += expected / 2
		default:
			left += expected
		}
	}
	return done, left
}

// estimate learns how much slower or faster than expected the runs are.
type estimate struct{ expected, took time.Duration }

func (e estimate) plus(expected, took time.Duration) estimate {
	return estimate{e.expected + expected, e.took + took}
}

// correct trusts the pace so far more, the more of it there is.
func (e estimate) correct(expected time.Duration) time.Duration {
	const weightOfGuess = time.Minute
	return time.Duration(float64(expected) * float64(e.took+weightOfGuess) / float64(e.expected+weightOfGuess))
}

func describeTimeLeft(left time.Duration) string {
	minutes := int(left.Round(time.Minute).Minutes())
	switch {
	case left < time.Minute:
		return "less than a minute left"
	case minutes == 1:
		return "about a minute left"
	}
	return fmt.Sprintf("about %d minutes left", minutes)
}
