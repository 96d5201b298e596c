import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { createVisit, explain } from "../api/client";
import type { PageData, WatchData } from "../api/types.gen";
import { ownStorage } from "../baseline-storage";
import type { Baseline } from "../rules/baseline";
import { judgeWatch, showsLeak, type WatchVerdict } from "../rules/watch";
import { download } from "../share/download";
import { Findings } from "../views/card";
import { count, Facts, Icon } from "../views/parts";
import {
  dnsSilences,
  familyOutages,
  lastSeen,
  outages,
  roundMs,
  seconds,
  stamp,
  type WatchRecord,
  webRTCSilences,
} from "./record";
import { lengthOf } from "./spans";
import { Timeline } from "./timeline";
import { agreesToDiscard, askBeforeLeaving } from "./unsaved";
import { Watcher } from "./watcher";

/** Before this, that a kind of probe has shown nothing says little. */
const warmUpMs = 3000;
/** An exit that was seen this recently is the present one. */
const recentMs = 3 * roundMs;

const limits = [
  "A page cannot prove that a kill switch works. It sees only its own probes, and only those that reach this server: not other apps, not the time before the browser starts, and not packets that leave in clear and are lost.",
  "A leak that falls between two probes, or in a pause, goes unseen.",
  "It cannot see what you did. If you disconnect on purpose, most VPNs let your own address show, and are meant to.",
  "An outage looks the same whether a kill switch caused it, or your network, or this server.",
];

interface Props {
  page: PageData;
  targets: WatchData;
}

export function VisitorView({ page, targets }: Props): VNode {
  return (
    <>
      <h1>Kill-switch test</h1>
      <p class="lead">Watch where your traffic comes out while your VPN drops, reconnects or changes networks.</p>
      {page.local || page.better_url ? <Unavailable page={page} /> : <Test page={page} targets={targets} />}
      <h2>What a page cannot prove</h2>
      <ul class="limits">
        {limits.map((limit) => (
          <li>{limit}</li>
        ))}
      </ul>
      <p class="terms">
        For a verdict from packet captures, use <code>dyetrace lab</code>.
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
  const [stored, setStored] = useState(ownStorage.load);
  // The report, in another tab, may remember or forget a network.
  useEffect(() => addEventListener("storage", () => setStored(ownStorage.load())), []);
  const baseline = typeof stored === "object" ? stored : undefined;
  const verdict =
    watcher && judgeWatch({ ...watcher.record, forwarded: forwardedBy(page) }, baseline, page.treat_as_public);
  // A record that has grown since it was saved, or is judged otherwise, counts as unsaved.
  const edition = `${watcher?.record.started} ${watcher?.record.duration} ${verdict?.headline}`;
  const [savedEdition, setSavedEdition] = useState<string>();
  const unsavedLeak = verdict !== undefined && showsLeak(verdict) && edition !== savedEdition;
  useLayoutEffect(() => (unsavedLeak ? askBeforeLeaving() : undefined), [unsavedLeak]);

  const saveRecord = (): void => {
    if (!watcher || !verdict) return;
    save(watcher.record, verdict);
    setSavedEdition(edition);
  };
  const toggle = async (click: MouseEvent): Promise<void> => {
    if (click.detail > 1) return; // the second half of a double click on Stop would start again
    if (phase === "watching") {
      setPhase("stopping");
      await watcher?.stop();
      setPhase("idle");
    } else if (phase === "idle") {
      if (unsavedLeak && !agreesToDiscard()) return;
      setPhase("starting");
      try {
        setWatcher(new Watcher(await createVisit(), targets, page.treat_as_public, () => redraw({})));
        setFailure(undefined);
        setPhase("watching");
      } catch (error) {
        setFailure(explain(error));
        setPhase("idle");
      }
    }
  };
  const labels = {
    idle: watcher ? "Start again" : "Start",
    starting: "Starting…",
    watching: "Stop",
    stopping: "Stopping…",
  };
  return (
    <>
      <div class="panel" data-state="done">
        <ol class="steps">
          <li>Connect your VPN, with its kill switch on.</li>
          <li>Press Start, and check that the addresses are the VPN’s.</li>
          <li>
            Force-quit the VPN, switch networks, or turn Wi-Fi off and on. Keep watching until it has reconnected.
          </li>
        </ol>
        <p class="aside">
          <BaselineNote baseline={stored} /> If your VPN does leak, this server sees your own address.
        </p>
        <p class="submit">
          <button
            type="button"
            class="primary"
            id="toggle"
            aria-disabled={phase === "starting" || phase === "stopping"}
            onClick={toggle}
          >
            {labels[phase]}
          </button>
          {watcher && verdict && (
            <button type="button" id="save-record" onClick={saveRecord}>
              Save as JSON, with addresses
            </button>
          )}
        </p>
        <p class="error" id="watch-error" role="alert">
          {failure ?? watcher?.refusal}
        </p>
      </div>
      {watcher && verdict && (
        <>
          <Result record={watcher.record} verdict={verdict} live={phase === "watching"} />
          <Timeline record={watcher.record} alarms={verdict.alarms} />
        </>
      )}
    </>
  );
}

function forwardedBy({ connection: { ip, network }, forwarded = [] }: PageData): WatchRecord["forwarded"] {
  return { exit: { ...ip, network }, addresses: forwarded };
}

function BaselineNote({ baseline }: { baseline: Baseline | "unreadable" | undefined }): VNode {
  if (typeof baseline === "object") return <>Your own network is remembered, so the test can tell when it shows.</>;
  return (
    <>
      To tell a leak from any other change, first turn the VPN off and{" "}
      <a href="/">remember your network in the report</a>
      {baseline ? " again: what is stored cannot be read." : "."}
    </>
  );
}

function Result({ record, verdict, live }: { record: WatchRecord; verdict: WatchVerdict; live: boolean }): VNode {
  const warming = live && record.duration < warmUpMs;
  const waiting = warming && verdict.status === "unknown";
  const recent = record.tracks
    .filter((track) => track.lane === "https" && record.duration - lastSeen(track) <= recentMs)
    .sort((a, b) => lastSeen(b) - lastSeen(a));
  const present = [4, 6].flatMap((version) => recent.find(({ sources }) => sources[0].version === version) ?? []);
  return (
    <section
      class={`panel verdict tone-${verdict.status}`}
      id="summary"
      data-tone={verdict.status}
      aria-labelledby="verdict"
    >
      <h2 id="verdict" aria-live="polite">
        <Icon tone={waiting ? "running" : verdict.status} />
        {waiting ? "Watching" : verdict.headline}
      </h2>
      <Findings findings={verdict.findings.filter(({ status }) => !warming || status !== "unknown")} />
      {verdict.remedies.map((remedy) => (
        <p class="remedy">
          <b>What to do.</b> {remedy}
        </p>
      ))}
      <Facts
        rows={[
          [
            live ? "Exit now" : "Exit at the end",
            present.length > 0 ? present.map(({ name }) => <code class="stacked">{name}</code>) : "No answer",
          ],
          ["Watched for", stamp(record.duration)],
          ["Outages", describeOutages(record)],
          ["Time resolution", `HTTPS and DNS every ${seconds(roundMs)}, WebRTC every ${seconds(2 * roundMs)}`],
          ["Longest pause", `${seconds(record.longestPause)} between two rounds of probes`],
        ]}
      />
    </section>
  );
}

function describeOutages(record: WatchRecord): VNode[] | string {
  const lines = [4, 6].flatMap((version) => {
    const lengths = familyOutages(record, version).map(lengthOf);
    if (lengths.length === 0) return [];
    return `IPv${version}: ${count(lengths.length, "outage")}, the longest ${seconds(Math.max(...lengths))}`;
  });
  return lines.length > 0 ? lines.map((line) => <span class="stacked">{line}</span>) : "None";
}

/** The format is in docs/method.md. Fields may be added to it. Any other change needs a new version. */
function save(record: WatchRecord, { status, headline, findings }: WatchVerdict): void {
  const saved = {
    format: "dyetrace-watch",
    version: 1,
    started: record.started,
    duration_ms: record.duration,
    resolution_ms: { https: roundMs, dns: roundMs, webrtc: 2 * roundMs },
    longest_pause_ms: record.longestPause,
    status,
    headline,
    // What was compared would give the baseline away.
    findings: findings.map(({ rule, status, summary }) => ({ rule, status, summary })),
    tracks: record.tracks.map(({ lane, sources, spans, subnets }) => ({
      lane,
      sources,
      spans,
      client_subnets: subnets.map(({ prefix }) => prefix),
    })),
    outages: outages(record),
    family_outages: { ipv4: familyOutages(record, 4), ipv6: familyOutages(record, 6) },
    pauses: record.pauses,
    webrtc_silences: { ipv4: webRTCSilences(record, 4), ipv6: webRTCSilences(record, 6) },
    dns_silences: dnsSilences(record),
    limits,
  };
  download("dyetrace-watch.json", new Blob([JSON.stringify(saved, null, 2)], { type: "application/json" }));
}
