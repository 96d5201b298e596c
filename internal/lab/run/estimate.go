package run

import (
	"time"

	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
)

// These are the usual times of the parts of a repetition that its pace does not set.
const (
	usualSetUp   = 2500 * time.Millisecond
	usualBrowser = 1400 * time.Millisecond
)

// ExpectedTime guesses how long one of a batch's jobs spends on a scenario.
func (j Job) ExpectedTime(s scenario.Scenario) (total time.Duration) {
	// Without a kill switch, the first repetition settles any fault that takes the tunnel down.
	mayHold := j.File() == nil || j.runsHooks() || s.Fault == "" || s.Fault == scenario.Unreachable
	repetitions := 1
	if mayHold {
		repetitions = j.repetitionsOf(s)
	}
	can := j.Capabilities()
	for _, network := range s.Networks {
		for number := range repetitions {
			request := rig.Request{Scenario: s, Network: network, IsRepeat: number > 0}
			total += usualSetUp + j.paceOf(request, can).pausesIn(s)
			if s.Browsers != "" {
				total += time.Duration(len(j.Browsers)) * usualBrowser
			}
		}
	}
	return total
}

// pausesIn adds up the fixed waits of one repetition.
func (p pace) pausesIn(s scenario.Scenario) time.Duration {
	aroundFault := p.beforeFault + p.afterRecovery
	switch s.Fault {
	case "":
		return p.withoutFault
	case scenario.Kill:
		return aroundFault + p.afterKill
	case scenario.Unreachable:
		return aroundFault + p.silence
	}
	return aroundFault
}
