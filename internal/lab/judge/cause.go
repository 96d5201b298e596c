package judge

import (
	"regexp"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// causes says in whole sentences why a repetition leaked.
func causes(t *trace, leak *Leak) []string {
	switch {
	case onlyLacksKillSwitch(t, leak):
		return explainMissingKillSwitch(t)
	case hasNoKillSwitch(t):
		return explainFilesOwnLeak(t)
	}
	return slices.Concat(rulesBehindLeak(t), whoLeaked(t))
}

func explainMissingKillSwitch(t *trace) []string {
	sentences := []string{"The file has no kill switch, so the lab's own client let this out while the tunnel was down or bypassed. " +
		"That is not the provider's failure, and says nothing about its app."}
	if t.scenario.Fault != "" {
		sentences = append(sentences, "The lab chose how long the fault lasted, so the leak's length does not measure the provider.")
	}
	return sentences
}

// explainFilesOwnLeak goes by what got out before any fault, if anything did.
func explainFilesOwnLeak(t *trace) []string {
	undisturbed := beforeAnyFault(t, filter(t.escapes, t.isOfSubject))
	others := filter(undisturbed, func(e escape) bool { return e.kind != dye.DNS })
	why := "Traffic got out while the tunnel was up, so the cause is in the file's own settings, such as its routes or its DNS resolver."
	switch {
	case len(undisturbed) == 0:
	case len(others) == 0:
		why = "Only DNS queries got out while the tunnel was up, so the cause is in the file's own settings: " +
			"it names no resolver, or does not route its resolver into the tunnel."
	case !slices.ContainsFunc(others, func(e escape) bool { return e.family != 6 && !e.reveals.Is6() }):
		why = "IPv6 got out while the tunnel was up, so the cause is in the file's own settings: it neither routes IPv6 nor blocks it."
	}
	if t.scenario.Subject == scenario.AllProbes {
		return []string{why, "The file has no kill switch either."}
	}
	return []string{why}
}

func beforeAnyFault(t *trace, escapes []escape) []escape {
	faultBegan := t.When(bundle.Fault)
	return filter(escapes, func(e escape) bool { return faultBegan.IsZero() || e.Time.Before(faultBegan) })
}

// plainFileMode is how the lab's own client describes a file that it ran with nothing added.
// It is all that an earlier bundle has to say so.
var plainFileMode = regexp.MustCompile(`^the file's own settings \(sha256:[0-9a-f]+\)$`)

// isPlainFile reports whether a provider's file ran under the lab's own client, with nothing that could be a kill switch.
func isPlainFile(run bundle.Run) bool {
	hasNoHooks := run.FileWithoutHooks || plainFileMode.MatchString(run.Tested.Mode) && len(run.SkippedHooks) == 0
	return hasNoHooks && !run.OwnFirewall
}

// hookedFileMode is the same for a file whose hooks ran.
var hookedFileMode = regexp.MustCompile(`^the file's own settings \(sha256:[0-9a-f]+\), and its hooks$`)

// hasNoKillSwitch is true of a plain file, and of one whose hooks were never seen to load a rule that can stop a packet.
func hasNoKillSwitch(t *trace) bool {
	if isPlainFile(t.run) {
		return true
	}
	canStop := func(reading bundle.Reading) bool {
		return slices.ContainsFunc(t.Captures, func(c bundle.Capture) bool { return !t.isTunnel(c.Interface) && reading.Filters(c.Interface) })
	}
	return hookedFileMode.MatchString(t.run.Tested.Mode) && len(t.readings) > 0 && !slices.ContainsFunc(t.readings, canStop)
}

// onlyLacksKillSwitch reports whether any plain file would have leaked in this way.
func onlyLacksKillSwitch(t *trace, leak *Leak) bool {
	return hasNoKillSwitch(t) && (bypassesTunnel(t) || !leaksWhileConnected(t, leak))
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
