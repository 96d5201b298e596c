package compare

import (
	"fmt"
	"time"

	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
)

// These are the usual times of a repetition's parts. They need only be in proportion, since the pace so far corrects them.
const (
	usualRepetition = 4000 * time.Millisecond
	usualBrowser    = 1400 * time.Millisecond
	// usualLingersInSilence is how long an app is left with a silent server.
	usualLingersInSilence = 7
)

// expectedTime guesses how long a job spends on one scenario.
func expectedTime(job run.Job, s scenario.Scenario) time.Duration {
	file := job.File()
	runsHooks := file != nil && job.RunHooks && len(file.Hooks) > 0
	each := usualRepetition
	if s.Browsers != "" {
		each += time.Duration(len(job.Browsers)) * usualBrowser
	}
	if file == nil || !job.ShortWatch {
		each += job.Linger
	}
	if file == nil && s.Fault == scenario.Kill {
		each += job.Linger
	}
	if file == nil && s.Fault == scenario.Unreachable {
		each += usualLingersInSilence * job.Linger
	}

	// Without a kill switch, the first repetition settles any fault that takes the tunnel down.
	mayHold := file == nil || runsHooks || s.Fault == "" || s.Fault == scenario.Unreachable
	repetitions := 1
	if mayHold && s.Protocol != nil {
		repetitions = max(s.Protocol.Repetitions, job.Repetitions)
	}
	total := each * time.Duration(repetitions*len(s.Networks))
	if runsHooks && job.ShortWatch && s.Subject == scenario.AllProbes {
		total += job.Linger
	}
	return total
}

// expectedSplit returns the expected time of the work that a job has done, and of the rest. Its bundle has begun so many scenarios.
func expectedSplit(job run.Job, begun int) (done, left time.Duration) {
	scenarios, _ := job.Selected() // The error was reported when the job was read.
	for i, s := range scenarios {
		expected := expectedTime(job, s)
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
