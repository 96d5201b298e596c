package audit

// rehearsal is what happened on the copy.
type rehearsal struct {
	// obstacle says why the copy could not be made, or cannot be trusted.
	obstacle *obstacle
	scenes   map[ID]*scene
}

func (r rehearsal) publicRangeThatLeaks() string {
	if r.obstacle != nil || r.scenes == nil {
		return ""
	}
	return r.scenes[LocalNet].claimed
}

// scene is the rehearsal of one failure.
type scene struct {
	acts []act
	// notApplicable says why this machine cannot have the failure.
	notApplicable string
	// claimed is a public range that the LAN has now, and that traffic leaves for.
	claimed string
	// leakedBefore is set if some traffic got out before the failure. That traffic is left out of the acts.
	leakedBefore bool
	// problem says why it could not be acted out.
	problem error
	// untriedRules are openings of this scene's own that no probe stands for.
	untriedRules []string
	untried      int
}

// act is some trials in one state of the copy.
type act struct {
	// when begins the sentence that reports a leak, as in "If the tunnel goes down".
	when   string
	trials []*trial
}

// KillSwitch is a file of rules that has been proved on a copy of the machine.
type KillSwitch struct {
	Rules string
	// BreaksDNS is set if it blocks every resolver that the machine has now.
	BreaksDNS bool
	// MayCut names the other tunnels whose servers it does not know.
	MayCut []string
}
