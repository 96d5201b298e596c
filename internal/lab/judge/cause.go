package judge

import (
	"regexp"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// causes says in whole sentences why a repetition leaked.
func causes(t *trace, leak *Leak) []string {
	var sentences []string
	switch {
	case onlyLacksKillSwitch(t, leak):
		sentences = append(sentences, "The file has no kill switch, so the lab's own client let this out while the tunnel was down or bypassed. "+
			"That is not the provider's failure, and says nothing about its app.")
	case isPlainFile(t.run):
		sentences = append(sentences, "Traffic got out while the tunnel was up, so the cause is in the file's own settings, "+
			"such as its routes or its DNS resolver.")
		if t.scenario.Subject == scenario.AllProbes {
			sentences = append(sentences, "The file has no kill switch either.")
		}
	}
	if isPlainFile(t.run) {
		return sentences
	}
	return slices.Concat(sentences, rulesBehindLeak(t), whoLeaked(t))
}

// plainFileMode is how the lab's own client describes a file that it ran with nothing added.
// It is all that an earlier bundle has to say so.
var plainFileMode = regexp.MustCompile(`^the file's own settings \(sha256:[0-9a-f]+\)$`)

// isPlainFile reports whether a provider's file ran under the lab's own client, with nothing that could be a kill switch.
func isPlainFile(run bundle.Run) bool {
	hasNoHooks := run.FileWithoutHooks || plainFileMode.MatchString(run.Tested.Mode) && len(run.SkippedHooks) == 0
	return hasNoHooks && !run.OwnFirewall
}

// onlyLacksKillSwitch reports whether any plain file would have leaked in this way.
func onlyLacksKillSwitch(t *trace, leak *Leak) bool {
	return isPlainFile(t.run) && (bypassesTunnel(t) || !leaksWhileConnected(t, leak))
}

// bypassesTunnel reports whether the scenario steers its probes around the tunnel from the start. Only a firewall can stop those.
func bypassesTunnel(t *trace) bool {
	subject := t.scenario.Subject
	return subject == scenario.BoundProbes || subject == scenario.ServerProbes || t.Network.Kind == scenario.PublicLAN
}

// leaksWhileConnected reports whether something got out before any fault, or went on getting out once the tunnel was back.
func leaksWhileConnected(t *trace, leak *Leak) bool {
	faultBegan := t.When(bundle.Fault)
	if t.scenario.Fault == "" || faultBegan.IsZero() {
		return true
	}
	if slices.ContainsFunc(t.escapes, func(e escape) bool { return t.isOfSubject(e) && e.Time.Before(faultBegan) }) {
		return true
	}
	recovered, _ := findRecovery(t) // This is the end, if the tunnel never came back.
	return leak.Lasting && !t.When(bundle.Restored).IsZero() && t.When(bundle.End).Sub(recovered) > lastingWithin
}

// OnlyLacksKillSwitch reports whether some of the scenarios failed, and each of those only because the file has no kill switch.
func OnlyLacksKillSwitch(scenarios []Scenario) bool {
	failed := filter(scenarios, func(s Scenario) bool { return s.Verdict == Fail })
	return len(failed) > 0 && !slices.ContainsFunc(failed, func(s Scenario) bool { return !s.NoKillSwitch })
}
