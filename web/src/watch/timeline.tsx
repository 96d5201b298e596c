import type { VNode } from "preact";
import type { Status } from "../rules/finding";
import { describe } from "../rules/relation";
import { laneNames } from "../rules/watch-remark";
import { breakable, count, Icon } from "../views/parts";
import { laneTitles } from "./export";
import {
  dnsSilences,
  familyOutages,
  firstSeen,
  lastSeen,
  roundMs,
  seconds,
  type Track,
  type WatchRecord,
  webRTCSilences,
} from "./record";
import { lengthOf, type Span } from "./spans";
import { organisationOf, timeOfDay } from "./story";

/** The scale stands still until this much has passed. */
const shortestScaleMs = 20_000;
/** A share of the width, so that one probe in an hour can still be seen. */
const narrowestBar = 0.006;
const maxRows = 8;
const maxEvents = 100;

interface Props {
  record: WatchRecord;
  alarms: Map<Track, Status>;
}

export function Timeline({ record, alarms }: Props): VNode {
  const scale = Math.max(record.duration + roundMs, shortestScaleMs);
  const bars = (kind: string, spans: Span[], longer = 0): VNode[] =>
    spans.map(([from, to]) => {
      const width = Math.max((to + longer - from) / scale, narrowestBar);
      return (
        <rect class={kind} x={`${100 * Math.min(from / scale, 1 - width)}%`} width={`${100 * width}%`} height="100%" />
      );
    });
  const blindFor = ({ lane, sources: [{ version }] }: Track): Span[] => {
    if (lane === "dns") return dnsSilences(record); // a resolver's family says nothing about its client's
    return lane === "webrtc" ? webRTCSilences(record, version) : familyOutages(record, version);
  };
  const row = (track: Track): VNode => {
    const alarm = alarms.get(track);
    const [source] = track.sources;
    const others = track.sources.length > 1 ? ` and ${track.sources.length - 1} more` : "";
    return (
      <li class={`tone-${alarm ?? "informational"}`}>
        <div>
          {alarm && <Icon tone={alarm} />}
          {alarm && <span class="sr-only">{alarm === "leak" ? "Exposed" : "Possibly exposed"}: </span>}
          <code>{breakable(source.address)}</code>
          {others} <small>{organisationOf(source)}</small>
        </div>
        <svg
          class="bars"
          role="img"
          aria-label={`Seen between ${timeOfDay(record, firstSeen(track))} and ${timeOfDay(record, lastSeen(track))}`}
        >
          {bars("outage", blindFor(track))}
          {bars("pause", record.pauses)}
          {bars("seen", track.spans, roundMs)}
        </svg>
      </li>
    );
  };
  return (
    <section class="panel timeline" id="timeline" data-tone="measured" aria-labelledby="timeline-title">
      <h2 id="timeline-title">Timeline</h2>
      <p class="key">
        <span class="seen tone-informational">Seen</span> <span class="outage">No answer</span>{" "}
        <span class="pause">Page paused</span>
      </p>
      {(["https", "webrtc", "dns"] as const).map((lane) => {
        const tracks = record.tracks.filter((track) => track.lane === lane);
        const shown = tracks.filter((track, i) => i < maxRows || alarms.has(track));
        const whyEmpty = lane === "dns" && record.lacksDNS ? "This site cannot test DNS." : "None seen.";
        return (
          <>
            <h3>{laneTitles[lane]}</h3>
            {shown.length > 0 ? <ul>{shown.map(row)}</ul> : <p class="line">{whyEmpty}</p>}
            {tracks.length > shown.length && (
              <p class="line">The saved record has {tracks.length - shown.length} more.</p>
            )}
          </>
        );
      })}
      <p class="axis" aria-hidden="true">
        {[0, scale / 2, scale].map((time) => (
          <span>{timeOfDay(record, time)}</span>
        ))}
      </p>
      <Events record={record} />
    </section>
  );
}

function Events({ record }: { record: WatchRecord }): VNode {
  const events = [
    ...record.tracks.flatMap(({ lane, spans, sources: [source] }) =>
      spans
        .slice(0, lane === "https" ? undefined : 1)
        .map(([time], i) => ({ time, text: `${laneNames[lane]} ${i > 0 ? "again " : ""}from ${describe(source)}` })),
    ),
    ...[4, 6].flatMap((version) =>
      familyOutages(record, version).map((span) => ({
        time: span[0],
        text: `Outage of ${seconds(lengthOf(span))} over IPv${version}`,
      })),
    ),
    ...record.pauses.map(([time, to]) => ({ time, text: `The page paused for ${seconds(to - time)}` })),
  ].sort((a, b) => a.time - b.time);
  return (
    <details>
      <summary>{events.length > maxEvents ? `The last ${maxEvents} events` : count(events.length, "event")}</summary>
      <ol class="events">
        {events.slice(-maxEvents).map(({ time, text }) => (
          <li>
            <code>{timeOfDay(record, time)}</code> {text}
          </li>
        ))}
      </ol>
    </details>
  );
}
