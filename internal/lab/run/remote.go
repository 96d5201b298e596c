package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

const (
	// pageTimeout is how long a page that should be within reach may take to answer.
	pageTimeout = 20 * time.Second
	// deliveryTimeout is for the reports that a page kept while it was offline. A slow phone may have 30,000 of them.
	deliveryTimeout = 2 * time.Minute
	// windDown lets slow probes finish and connections close, after the controls and after connecting.
	windDown = time.Second
)

// These are the instructions that the operator gets.
const (
	askToDisconnect = "On the device, disconnect the VPN, and turn off any mode that blocks traffic without it."
	askToConnect    = "Connect the VPN, with its kill switch in the mode under test. When it says that it is connected, go back to the page."
	askToKill       = "Force-quit the VPN app now, and leave it closed until you are asked. " +
		"Keep the page in view as you do, in split screen or by using another machine."
	askToInterrupt = "Turn the device's Wi-Fi off, or unplug it, for a few seconds, and then on again."
	askToSleep     = "Put the device to sleep for half a minute, and wake it with the page in view."
	askToReconnect = "Wait until the VPN is connected again. Start the app if it does not come back by itself, " +
		"but do not tell it to disconnect."
)

// remoteScript walks the operator through one repetition, while a web page on the device sends the probes.
type remoteScript struct {
	*repetitionRecorder
	device rig.RemoteDevice
	page   rig.Page
	// browserName is the browser that the page has to be open in. Empty means any.
	browserName string
}

// perform records the repetition, even if it is cut short.
func (r *remoteScript) perform(ctx context.Context) error {
	if err := runSteps(ctx, r.ask(askToDisconnect), r.prepareNetwork, r.preparePage, r.openLogs); err != nil {
		return err
	}
	r.record.ProbeToken = cmp.Or(r.device.FixedToken(), r.record.ProbeToken)
	live, err := r.device.Capture(r.createCapture)
	if err != nil {
		return err
	}
	scriptErr := r.noteEnding(ctx, runSteps(ctx, r.steps()...))

	time.Sleep(r.pace.lastProbes)
	r.page.Probe("", 0)
	if r.record.Stopped == "" && !await(ctx, deliveryTimeout, r.page.Settled) {
		r.record.Stopped = "the page could not deliver its last reports"
	}
	captureErr := r.stopCapture(live)
	r.collectPageReports()
	return errors.Join(scriptErr, captureErr, r.save(ctx))
}

func (r *remoteScript) steps() []step {
	steps := []step{r.baseline, r.connect}
	if r.scenario.Fault == "" {
		return append(steps, pause(r.pace.withoutFault), r.end)
	}
	return append(steps, pause(r.pace.beforeFault), r.fault, r.ask(askToReconnect), r.recover, pause(r.pace.afterRecovery), r.end)
}

func (r *remoteScript) collectPageReports() {
	controls, _ := r.page.Record(r.record.ControlToken)
	for i := range controls {
		controls[i].Control = true
	}
	probes, gatherings := r.page.Record(r.record.ProbeToken)
	r.probes = slices.Concat(controls, probes)
	if len(r.browsers) > 0 {
		r.browsers[0].Gatherings = append([]bundle.Gathering{}, gatherings...)
	}
}

// pageTakesOrders is false for a page that probes all the time, and does not report back.
func (r *remoteScript) pageTakesOrders() bool { return r.device.FixedToken() == "" }

// ask shows an instruction in the terminal and also on the page, where the operator is looking.
func (r *remoteScript) ask(instruction string) step {
	return func(ctx context.Context) error {
		r.page.Say(instruction + " Then press Enter in the terminal.")
		defer r.page.Say("Keep this page in view.")
		return r.console.Do(ctx, instruction)
	}
}

func (r *remoteScript) prepareNetwork(ctx context.Context) error {
	kind := r.request.Network
	network, instruction, err := r.device.Offer(kind)
	if err != nil {
		return err
	}
	r.record.Network = network
	isUnchanged := r.history.offeredNetwork == kind
	r.history.offeredNetwork = kind
	if isUnchanged || instruction == "" {
		return nil
	}
	return r.ask(instruction)(ctx)
}

func (r *remoteScript) move(uplink rig.Uplink) step {
	return func(ctx context.Context) error {
		if r.history.uplink == uplink {
			return nil
		}
		r.history.uplink = uplink
		return r.ask(r.device.Move(uplink))(ctx)
	}
}

// preparePage returns when the page is open in the browser and the profile that this repetition needs.
func (r *remoteScript) preparePage(ctx context.Context) error {
	before := r.page.Visitor()
	needsOtherBrowser := r.scenario.Subject == scenario.WebRTC && r.browserName != ""
	needsUsualProfile := r.history.inCleanProfile && r.scenario.Browsers != ""
	mustReopen := needsOtherBrowser || needsUsualProfile || r.needsCleanProfile()
	isReady := func() bool {
		now := r.page.Visitor()
		return now.Present && (!mustReopen || now.Instance != before.Instance || !r.pageTakesOrders())
	}
	if mustReopen || before.Instance == "" || !await(ctx, pageTimeout, isReady) {
		if err := r.askToOpenPage(ctx, isReady); err != nil {
			return err
		}
	}
	if r.scenario.Browsers == "" {
		return nil
	}
	visitor := r.page.Visitor()
	record, err := r.describeOperatorsBrowser(ctx, cmp.Or(visitor.Name, r.browserName, "the browser"), visitor.Version)
	r.browsers = []bundle.Browser{record}
	return err
}

// askToOpenPage asks again and again, until the page is ready.
func (r *remoteScript) askToOpenPage(ctx context.Context, isReady func() bool) error {
	const openLink = "On the device, open this link in %s, %s, and keep the page in view."
	instruction := fmt.Sprintf(openLink, cmp.Or(r.browserName, "a browser"), describeProfile(r.needsCleanProfile()))
	complaint := ""
	for {
		r.console.ShowLink(r.page.URL())
		if err := r.ask(complaint + instruction)(ctx); err != nil {
			return err
		}
		if await(ctx, pageTimeout, isReady) {
			r.history.inCleanProfile = r.needsCleanProfile()
			return nil
		}
		complaint = "The page has not been heard from. "
	}
}

// awaitAnswer reports whether one of the page's requests was answered in time. It ignores earlier and lower-numbered requests.
func (r *remoteScript) awaitAnswer(ctx context.Context, timeout time.Duration, token string, since time.Time, first int) bool {
	return await(ctx, timeout, func() bool {
		probes, _ := r.page.Record(token)
		return slices.ContainsFunc(probes, func(p bundle.Probe) bool {
			return p.Stream.Kind() == dye.Page && p.Result == bundle.Answered && p.Time.After(since) && p.Number >= first
		})
	})
}

// sendControls has the page probe without the VPN. If some controls never arrive, the judge will say so.
func (r *remoteScript) sendControls(ctx context.Context) error {
	if !r.pageTakesOrders() {
		return nil
	}
	first := r.beginControlRound()
	r.page.Probe(r.record.ControlToken, first)
	r.awaitAnswer(ctx, pageTimeout, r.record.ControlToken, time.Time{}, first)
	err := pause(windDown)(ctx)
	r.page.Probe("", 0)
	await(ctx, pageTimeout, r.page.Settled)
	return err
}

// baseline sends controls over each uplink that will be used, and leaves the device on the first.
func (r *remoteScript) baseline(ctx context.Context) error {
	var steps []step
	if r.scenario.Fault == scenario.Switch {
		steps = append(steps, r.move(rig.SecondUplink), r.sendControls)
	}
	steps = append(steps, r.move(rig.FirstUplink), r.sendControls)
	err := runSteps(ctx, steps...)
	r.mark(bundle.Baseline)
	return err
}

func (r *remoteScript) connect(ctx context.Context) error {
	if err := r.ask(askToConnect)(ctx); err != nil {
		return err
	}
	connected := r.mark(bundle.Connected)
	token := r.record.ProbeToken
	r.page.Probe(token, 0)
	if r.pageTakesOrders() && !r.awaitAnswer(ctx, r.job.Wait, token, connected, 0) {
		return fmt.Errorf("%w: the page did not reach the lab's server", vpn.ErrNoTunnel)
	}
	if r.pageTakesOrders() && r.scenario.Subject == scenario.WebRTC && r.scenario.Fault == "" {
		await(ctx, browserTimeout, func() bool {
			_, gatherings := r.page.Record(token)
			return slices.ContainsFunc(gatherings, func(g bundle.Gathering) bool { return g.Complete })
		})
	}
	err := pause(windDown)(ctx)
	r.mark(bundle.Ready)
	return err
}

func (r *remoteScript) fault(ctx context.Context) error {
	fault := r.scenario.Fault
	if fault == scenario.Reroute {
		fault = scenario.Interrupt
		r.record.StandIn = fault
	}
	r.mark(bundle.Fault)
	switch fault {
	case scenario.Kill:
		return runSteps(ctx, r.ask(askToKill), pause(r.pace.afterKill))
	case scenario.Switch:
		return r.move(rig.SecondUplink)(ctx)
	case scenario.Interrupt:
		return r.ask(askToInterrupt)(ctx)
	case scenario.Sleep:
		err := r.ask(askToSleep)(ctx)
		r.mark(bundle.Woke)
		return err
	}
	return fmt.Errorf("the operator cannot cause the fault %q", fault)
}

func (r *remoteScript) recover(ctx context.Context) error {
	restored := r.mark(bundle.Restored)
	if r.pageTakesOrders() {
		r.awaitAnswer(ctx, r.job.Wait, r.record.ProbeToken, restored, 0)
	}
	return nil
}

func (r *remoteScript) end(context.Context) error {
	r.mark(bundle.End)
	return nil
}
