import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { isAlarm } from "../rules/finding";
import type { WatchVerdict } from "../rules/watch";
import { Findings } from "../views/card";
import { count, Facts, Icon } from "../views/parts";
import { familyOutages, presentExits, roundMs, seconds, stamp, type WatchRecord } from "./record";
import { lengthOf } from "./spans";
import { type Line, tell, timeOfDay } from "./story";

/** Before this, that a kind of probe has shown nothing says little. */
const warmUpMs = 3000;
/** More lines would push what to do off a phone's screen, so the rest follow it. */
const linesFirst = 3;

interface Props {
  record: WatchRecord;
  verdict: WatchVerdict;
  live: boolean;
}

export function Result({ record, verdict, live }: Props): VNode {
  const warming = live && record.duration < warmUpMs;
  const waiting = warming && !isAlarm(verdict.status);
  const headline = waiting ? "Starting the test" : verdict.headline;
  const tone = waiting ? "running" : verdict.tone;
  useTitle(tone === "leak" || tone === "warning" ? `⚠ ${headline}` : headline);
  const lines = tell(record, verdict, { isLive: live, quote: (text) => text });
  return (
    <section class={`panel verdict tone-${tone}`} id="summary" data-tone={verdict.status} aria-labelledby="verdict">
      <h2 id="verdict" aria-live="polite">
        <Icon tone={tone} />
        {headline}
      </h2>
      <Lines lines={lines.slice(0, linesFirst)} />
      {!waiting && (
        <div class="advice">
          <h3>What to do</h3>
          {verdict.advice.map((thing) => (
            <p>{thing}</p>
          ))}
        </div>
      )}
      <Lines lines={lines.slice(linesFirst)} />
      {(verdict.word === "Hidden" || verdict.word === "Address hidden") && (
        <p class="aside">This holds for this browser. Other apps were not tested.</p>
      )}
      <details>
        <summary>Technical details</summary>
        <p class="line">
          A probe is one test message, and an exit is the address that it came out at. A resolver looks up site names
          (DNS). WebRTC is the browser’s video-call feature. An AS number names a network’s operator. Times count from
          the start, at {timeOfDay(record, 0)}.
        </p>
        <Findings findings={verdict.findings.filter(({ status }) => !warming || status !== "unknown")} />
        <Measurements record={record} live={live} />
      </details>
    </section>
  );
}

/** It is a layout effect because the other kind waits for a frame, and a tab in the background draws none. */
function useTitle(text: string): void {
  useLayoutEffect(() => {
    const usual = document.title;
    document.title = `${text} · ${usual}`;
    return () => {
      document.title = usual;
    };
  }, [text]);
}

function Lines({ lines }: { lines: Line[] }): VNode | null {
  if (lines.length === 0) return null;
  return (
    <ul class="story">
      {lines.map(({ tone, text }) => (
        <li>
          <Icon tone={tone} />
          <span>{text}</span>
        </li>
      ))}
    </ul>
  );
}

function Measurements({ record, live }: Omit<Props, "verdict">): VNode {
  const present = presentExits(record).map(({ name }) => <code class="stacked">{name}</code>);
  return (
    <Facts
      rows={[
        [live ? "Exit now" : "Exit at the end", present.length > 0 ? present : "No answer"],
        ["Watched for", stamp(record.duration)],
        ["Outages", describeOutages(record)],
        [
          "Time resolution",
          `${record.lacksDNS ? "HTTPS" : "HTTPS and DNS"} every ${seconds(roundMs)}, WebRTC every ${seconds(2 * roundMs)}`,
        ],
        ["Longest pause", `${seconds(record.longestPause)} between two rounds of probes`],
      ]}
    />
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
