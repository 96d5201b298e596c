// The page at /tools/torrent. Whatever a client sent is inserted as text.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Agent, PageData, TorrentSource } from "../api/types.gen";
import { keeperFor } from "../baseline-loan";
import type { Finding } from "../rules/finding";
import { withoutNetworkNumbers } from "../rules/problems";
import { describe } from "../rules/relation";
import type { ToolProps } from "../tools/form";
import { Copyable, Icon } from "../views/parts";
import { Advice, Remedies } from "../views/remedies";
import { answerOf, answerTo, cannotTell, hasAnnounces, type TorrentAnswer } from "./answer";
import { followVisit } from "./follow";
import { findingsOf } from "./judge";
import { remediesOf } from "./remedies";
import type { TorrentState } from "./state";

function useTorrentTest(page: PageData): TorrentState {
  const [state, setState] = useState<TorrentState>({ isQuiet: false, hasEnded: false });
  useEffect(() => {
    const update = (change: Partial<TorrentState>): void => setState((before) => ({ ...before, ...change }));
    const loadBaseline = (): void => {
      const stored = keeper.load();
      update({ baseline: stored === "unreadable" ? undefined : stored });
    };
    const keeper = keeperFor(page, loadBaseline);
    loadBaseline();
    void followVisit(update);
  }, []);
  return state;
}

export function TorrentTool({ page }: ToolProps): VNode {
  const state = useTorrentTest(page);
  const answer = answerOf(state);
  const isReady = state.report !== undefined || state.failure !== undefined || state.hasEnded;
  const magnet = state.hasEnded ? undefined : state.plan?.torrent?.magnet;
  const wasUsed = hasAnnounces(state);
  return (
    <div class="torrent" data-state={isReady ? "done" : "running"}>
      <section
        class={`summary answer tone-${answer.colour}`}
        id="summary"
        data-tone={answer.colour}
        aria-labelledby="summary-title"
      >
        <div role="status">
          <p class="question">Is my torrent client hidden?</p>
          <div class="summary-head">
            <Icon tone={answer.colour} />
            <h2 id="summary-title">{answer.word}</h2>
          </div>
          <p>{answer.detail}</p>
        </div>
        {wasUsed && <Lines findings={findingsOf(state)} />}
        {wasUsed && <NextStep state={state} answer={answer} agent={page.agent} />}
        {!wasUsed && magnet && <Instructions magnet={magnet} />}
        {(wasUsed || state.hasEnded) && <Closing state={state} />}
      </section>
      <p class="aside" id="untested">
        This tests what trackers see. It does not test DHT (finding people without a tracker) or the connections to
        other people. On Linux, <code>dyetrace monitor</code> covers those.
      </p>
      {wasUsed && <Announces sources={state.report?.torrent_sources ?? []} />}
    </div>
  );
}

function Instructions({ magnet }: { magnet: string }): VNode {
  return (
    <Advice title="Give this link to your torrent client">
      <p class="actions">
        <a id="magnet" href={magnet}>
          Open in my client
        </a>
        <Copyable name="the link" text={magnet} class="magnet" />
      </p>
      <ol>
        <li>If the client runs on another device, copy the link, and paste it under “Add link” or “Open URL” there.</li>
        <li>Start the torrent, and come back to this page. Nothing is downloaded.</li>
      </ol>
      <p class="aside">
        The link works for ten minutes. If nothing shows here, check that the torrent is not paused or queued.
      </p>
    </Advice>
  );
}

const titles: Record<string, string> = {
  "torrent.declared": "What it reports",
  "torrent.name": "What it reports",
  "torrent.family": "The other kind of address",
  "torrent.transport": "The other kind of tracker",
};

function titleOf({ rule, subject }: Finding): string {
  if (titles[rule]) return titles[rule];
  if (!subject) return "The rest of the test";
  return subject.includes(":") ? "Your newer address (IPv6)" : "Your address (IPv4)";
}

function Lines({ findings }: { findings: Finding[] }): VNode {
  // Beside an alarm, a lesser line would only push the remedy off the screen.
  const alarms = findings.filter(({ status }) => status === "leak" || status === "warning");
  return (
    <ul class="lines" aria-label="What the test found">
      {(alarms.length > 0 ? alarms : findings).map((finding) => {
        const { word, colour } = answerTo(finding);
        return (
          <li class={`tone-${colour}`} data-rule={finding.rule} data-status={finding.status}>
            <div>
              <Icon tone={colour} />
              <span>{titleOf(finding)}</span>
              <b>{word}</b>
            </div>
            <p>{withoutNetworkNumbers(finding.summary)}</p>
          </li>
        );
      })}
    </ul>
  );
}

function NextStep({
  state,
  answer,
  agent,
}: {
  state: TorrentState;
  answer: TorrentAnswer;
  agent: Agent;
}): VNode | null {
  const remedies = remediesOf(state, agent);
  if (remedies.length > 0) return <Remedies remedies={remedies} />;
  if (answer.colour === "running") return null;
  if (answer.word === cannotTell.word) {
    return (
      <Advice title="Check whose address this is">
        <p>
          If the company named above is your own internet provider, no VPN hides your client. If it is your VPN, or
          hosts its servers, you are hidden.
        </p>
      </Advice>
    );
  }
  if (answer.colour === "unknown") {
    return (
      <Advice title="Check the path that was not tested">
        <p>
          If your VPN blocks it on purpose, all is well. To be sure, run <code>dyetrace audit</code> where the client
          runs.
        </p>
      </Advice>
    );
  }
  return (
    <Advice title="Nothing, for now">
      <p>
        This holds while your VPN is connected. When it drops, only its “kill switch” or a client that is tied to it
        keeps you hidden.
      </p>
    </Advice>
  );
}

function Closing({ state }: { state: TorrentState }): VNode {
  const wasUsed = hasAnnounces(state);
  return (
    <>
      <p class="actions">
        <button type="button" id="test-again" class="primary" onClick={() => location.reload()}>
          Test again with a new link
        </button>
        {wasUsed && !state.baseline && (
          <a href="/#baseline" target="_blank" rel="noopener">
            Get a certain answer
          </a>
        )}
      </p>
      {wasUsed && (
        <p class="aside">
          {state.hasEnded
            ? "The link has run out, and this result no longer changes."
            : "This page follows your client until the link’s ten minutes are over."}{" "}
          Remove “dyetrace-test” from your client when you are done.
        </p>
      )}
    </>
  );
}

function Announces({ sources }: { sources: TorrentSource[] }): VNode {
  return (
    <section id="announces" data-tone="measured" aria-labelledby="announces-title">
      <h2 id="announces-title">What your client sent</h2>
      <ul>
        {sources.map((source) => {
          const declared = [...source.declared.map(describe), source.declared_name].filter(Boolean);
          const time = new Date(source.first_seen).toLocaleTimeString();
          return (
            <li>
              <b>{describe(source)}</b>
              <p class="aside">{`${time} · ${source.transport.toUpperCase()} · ${source.client || "No name"} · port ${source.port}`}</p>
              {declared.length > 0 && <p>It reports {declared.join(", ")}.</p>}
            </li>
          );
        })}
      </ul>
    </section>
  );
}
