import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { busyNotice } from "../api/busy";
import { createVisit, explain } from "../api/client";
import type { PageData, WatchData } from "../api/types.gen";
import { awaitEndOfHTTP3 } from "../probes/settle";
import { sleep } from "../probes/wait";
import { guideStep } from "../rules/remember";
import { judgeWatch, showsLeak } from "../rules/watch";
import { Guide } from "../views/baseline";
import { limits } from "./export";
import { useOwnNetwork } from "./own-network";
import type { WatchRecord } from "./record";
import { Result } from "./result-view";
import { SavePanel } from "./save-view";
import { Timeline } from "./timeline";
import { agreesToDiscard, askBeforeLeaving } from "./unsaved";
import { Watcher } from "./watcher";

interface Props {
  page: PageData;
  targets: WatchData;
}

export function VisitorView({ page, targets }: Props): VNode {
  return (
    <>
      <h1>Kill-switch test</h1>
      <p class="lead">Does your own address show when your VPN drops?</p>
      {page.local || page.better_url ? <Unavailable page={page} /> : <Test page={page} targets={targets} />}
      <h2>What a page cannot prove</h2>
      <ul class="limits">
        {limits.map((limit) => (
          <li>{limit}</li>
        ))}
      </ul>
      <p class="terms">
        For proof that covers every app, use <code>dyetrace lab</code> on a computer.
      </p>
    </>
  );
}

function Unavailable({ page }: { page: PageData }): VNode {
  return (
    <p class="notice" data-state="done">
      {page.local ? (
        <>
          This server runs in local mode, so your traffic to it says nothing about your VPN. The test needs one out on
          the internet, with a domain of its own: <code>dyetrace serve --domain NAME</code>.
        </>
      ) : (
        <>
          The test works only under this site’s own name. <a href={page.better_url}>Open it there</a>.
        </>
      )}
    </p>
  );
}

function Test({ page, targets }: Props): VNode {
  const [phase, setPhase] = useState<"idle" | "starting" | "watching" | "stopping">("idle");
  const [watcher, setWatcher] = useState<Watcher>();
  const [failure, setFailure] = useState<string>();
  const [, redraw] = useState({});
  const [own, remembering] = useOwnNetwork(page);
  const isMeasuring = own.running.length > 0 || own.remembering === "measuring";
  const baseline = typeof own.baseline === "object" ? own.baseline : undefined;
  const record = watcher && { ...watcher.record, forwarded: forwardedBy(page) };
  const verdict = record && judgeWatch(record, baseline, page.treat_as_public);
  // A record that has grown since it was saved, or is judged otherwise, counts as unsaved.
  const edition = `${record?.started} ${record?.duration} ${verdict?.headline}`;
  const [savedEdition, setSavedEdition] = useState<string>();
  const unsavedLeak = verdict !== undefined && showsLeak(verdict) && edition !== savedEdition;
  useLayoutEffect(() => (unsavedLeak ? askBeforeLeaving() : undefined), [unsavedLeak]);

  const start = async (): Promise<void> => {
    if (unsavedLeak && !agreesToDiscard()) return;
    setPhase("starting");
    // Remembering may have left a connection open that was made with the VPN off. No probe must ride on it.
    await awaitEndOfHTTP3();
    try {
      const plan = await createVisit(() => setFailure(busyNotice));
      setWatcher(new Watcher(plan, targets, page.treat_as_public, () => redraw({})));
      setFailure(undefined);
      setPhase("watching");
      scrollTo(0, 0);
    } catch (error) {
      setFailure(explain(error));
      setPhase("idle");
    }
  };
  const stop = async (): Promise<void> => {
    setPhase("stopping");
    await watcher?.stop();
    setPhase("idle");
  };
  const toggle = (click: MouseEvent): void => {
    if (click.detail > 1) return; // the second half of a double click on Stop would start again
    if (phase === "watching") void stop();
    else if (phase === "idle" && !isMeasuring) void start();
  };
  /** Remembering reloads the page, which ends a watch and discards its record. */
  const remember = async (inSpiteOfDoubt: boolean): Promise<void> => {
    if (unsavedLeak && !agreesToDiscard()) return;
    setWatcher(undefined);
    await sleep(0); // for the page to be drawn without the record, so that the reload does not ask again
    await remembering.remember(inSpiteOfDoubt);
  };

  const labels = {
    idle: watcher ? "Start again" : "Start",
    starting: "Starting…",
    watching: "Stop",
    stopping: "Stopping…",
  };
  const guide = (
    <Guide
      state={own}
      actions={{ remember, forget: () => remembering.forget(), isBorrowed: remembering.isBorrowed }}
      step={watcher && own.baseline ? undefined : guideStep(own)}
      lastStep="Press Start"
      obstacle={phase === "idle" ? undefined : "Press Stop first."}
    />
  );
  return (
    <>
      {!watcher && guide}
      <div class={watcher ? "controls" : "panel"} data-state={isMeasuring ? "running" : "done"}>
        {!watcher && <Instructions />}
        <p class="submit">
          <button
            type="button"
            class="primary"
            id="toggle"
            aria-disabled={phase === "starting" || phase === "stopping" || isMeasuring}
            onClick={toggle}
          >
            {labels[phase]}
          </button>
        </p>
        <p class="error" id="watch-error" role="alert">
          {failure ?? watcher?.refusal}
        </p>
      </div>
      {record && verdict && (
        <>
          <Result record={record} verdict={verdict} live={phase === "watching"} />
          <SavePanel record={record} verdict={verdict} onSave={() => setSavedEdition(edition)} />
          {guide}
          <Timeline record={record} alarms={verdict.alarms} />
        </>
      )}
    </>
  );
}

function Instructions(): VNode {
  return (
    <>
      <h2>Run the test</h2>
      <p>
        A kill switch is the setting in your VPN app that blocks all traffic while the VPN is down. Turn it on, connect
        the VPN, and press Start. The page then tells you how to make the VPN drop.
      </p>
      <p class="aside">
        If your VPN does leak, this server sees your own address, and so may your other apps’ servers.
      </p>
    </>
  );
}

function forwardedBy({ connection: { ip, network }, forwarded = [] }: PageData): WatchRecord["forwarded"] {
  return { exit: { ...ip, network }, addresses: forwarded };
}
