package run

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn/driver"
)

// A run that is one of a batch spares time and room wherever that cannot change a verdict. This file says where.

var errNeverConnected = errors.New("nothing came through the tunnel, so the other scenarios were left out")

// awkwardNetworkTimeout outlasts WireGuard's wait for a lost handshake.
const awkwardNetworkTimeout = 10 * time.Second

// isSettled reports whether more repetitions on this network would change nothing.
func (a *activeRun) isSettled(s scenario.Scenario, judged judge.Repetition) bool {
	if !a.job.Batch {
		return false
	}
	// A browser that is spoilt twice in the same way will not mend, and each try waits a minute for it.
	spoiltBy := ""
	if judged.Spoilt && s.Browsers != "" {
		spoiltBy = fmt.Sprint(s.ID, judged.Reasons)
	}
	isStuck := spoiltBy != "" && spoiltBy == a.history.browserSpoiltBy
	a.history.browserSpoiltBy = spoiltBy

	// If hooks were skipped, a kill-switch scenario gets no verdict at all, and no other can fail.
	canGetNoVerdict := len(a.runRecord.SkippedHooks) > 0 && judged.Verdict == judge.Inconclusive && !judged.Spoilt
	return judged.Verdict == judge.Fail || isStuck || canGetNoVerdict && s.Protocol != nil
}

// checkConnected ends a batch's run if its tunnel has had the whole wait on an ordinary network, and has never worked.
func (a *activeRun) checkConnected(request rig.Request, judged judge.Repetition) error {
	a.history.probeCameThrough = a.history.probeCameThrough || len(judged.Timeline.TunnelUp) > 0
	wasJudged := judged.Verdict != "" && !judged.Spoilt
	hadFairChance := wasJudged && request.Network == scenario.DualStack && a.site.Endpoint.Absent == ""
	if a.job.Batch && hadFairChance && !a.history.probeCameThrough {
		return errNeverConnected
	}
	return nil
}

// paceOf shortens the watch over the lab's own client, which does nothing once it has reconnected. A hook could leave something
// behind that acts later, so with hooks the first repetition of each kill-switch scenario keeps the whole watch.
func (j Job) paceOf(request rig.Request, can rig.Capabilities) pace {
	chosen := choosePace(j, can)
	if !j.ShortWatch || j.File() == nil {
		return chosen
	}
	// A kill switch that names its server's IPv4 address keeps the tunnel from ever coming up on a network without IPv4.
	if !request.Network.HasIPv4() {
		chosen.tunnelTimeout = min(chosen.tunnelTimeout, awkwardNetworkTimeout)
	}
	if j.runsHooks() && request.Scenario.Subject == scenario.AllProbes && !request.IsRepeat {
		return chosen
	}
	chosen.beforeFault = 500 * time.Millisecond
	chosen.afterRecovery = time.Second
	chosen.withoutFault = 2 * time.Second
	return chosen
}

func (j Job) runsHooks() bool { return j.RunHooks && j.File() != nil && len(j.File().Hooks) > 0 }

// batchCaveats tell a reader of the bundle what was spared.
func (j Job) batchCaveats() (caveats []string) {
	if j.Batch {
		caveats = append(caveats, "A scenario was not repeated once it had failed. Encrypted packets without a probe were stored cut short.")
	}
	if j.ShortWatch && j.File() != nil {
		caveats = append(caveats, "The lab's own client does nothing after it has reconnected, so a recovered tunnel was watched for 1s.")
	}
	if j.ShortWatch && j.runsHooks() {
		caveats = append(caveats, fmt.Sprintf("Since a hook may act later, each kill-switch scenario was first watched for %s.", j.Linger))
	}
	return caveats
}

// trimCapture makes a batch's capture smaller. Ciphertext is most of a capture, and does not compress.
func (r *repetitionRecorder) trimCapture(link string, file io.WriteCloser) io.WriteCloser {
	if !r.job.Batch {
		return file
	}
	controlToken := r.record.ControlToken
	probeToken := r.record.ProbeToken
	server := r.site.Endpoint
	trimmer := capture.NewTrimmer(file, func(packet capture.Packet) bool {
		isTLSAnswer := packet.Inbound && packet.Protocol == "TCP" && packet.Source.Port() == server.HTTPSPort
		if !isTLSAnswer && !isTunnelData(packet) {
			return false
		}
		_, isControl := dye.Find(packet.Data, controlToken)
		_, isProbe := dye.Find(packet.Data, probeToken)
		return !isControl && !isProbe
	})
	r.trimmers.Store(link, trimmer)
	return trimmer
}

// trimmedOn may be called only once the captures have stopped.
func (r *repetitionRecorder) trimmedOn(link string) int {
	trimmer, found := r.trimmers.Load(link)
	if !found {
		return 0
	}
	return trimmer.(*capture.Trimmer).Trimmed
}

// isTunnelData knows the data packets of WireGuard, and of OpenVPN over UDP, by their first bytes.
func isTunnelData(packet capture.Packet) bool {
	const (
		dnsPort       = 53 // A query begins with a random number.
		wireGuardData = "\x04\x00\x00\x00"
		openVPNData1  = 6
		openVPNData2  = 9
	)
	if packet.Protocol != "UDP" || packet.Source.Port() == dnsPort || packet.Destination.Port() == dnsPort {
		return false
	}
	opcode := packet.Payload[0] >> 3
	return bytes.HasPrefix(packet.Payload, []byte(wireGuardData)) || opcode == openVPNData1 || opcode == openVPNData2
}

// withholdDriverOutput keeps what a failed command printed out of a batch's progress, since it may hold a login.
func (j Job) withholdDriverOutput(err error) {
	failed, isFromDriver := errors.AsType[*driver.CommandError](err)
	if j.Batch && isFromDriver && failed.Output != "" {
		failed.Output = "something that may hold a login, and that only 'dyetrace lab run' shows"
	}
}
