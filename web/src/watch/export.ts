// A watch as documents to keep or pass on: JSON for programs, and an account that a support desk can read.
import type { Status } from "../rules/finding";
import { describe } from "../rules/relation";
import type { WatchVerdict } from "../rules/watch";
import { laneNames, sourceOf } from "../rules/watch-remark";
import { oneLine } from "../share/export";
import { maskerOf } from "../share/mask";
import { dnsSilences, familyOutages, type Lane, outages, roundMs, type WatchRecord, webRTCSilences } from "./record";
import type { Span } from "./spans";
import { inWholeSeconds, type Line, lengthInWords, tell, timeOfDay } from "./story";

/** A support desk's logs are in UTC, and the visitor's own zone would tell where they are. */
const timeZone = "UTC";

export const limits = [
  "A page cannot prove that a kill switch works. It sees only its own test traffic, and only what reaches this server: not other apps, and not the time before the browser starts.",
  "It checks twice a second. A leak that falls between two checks, or in a pause, goes unseen.",
  "It cannot see what you did. If you disconnect on purpose, most VPNs let your own address show, and are meant to.",
  "A cut looks the same whether a kill switch caused it, or your network, or this server.",
];

export const laneTitles: Record<Lane, string> = {
  https: "Addresses that sites saw",
  webrtc: "Addresses that video calls (WebRTC) showed",
  dns: "Who looked up site names for you (DNS)",
};

/** One address, or one operator's resolvers, and when it was seen. */
export interface Row {
  lane: Lane;
  label: string;
  alarm: Status | undefined;
  spans: Span[];
  /** The same, as times of day. */
  times: string[];
}

/** All that the text and the picture say. It is masked here, so that neither can show more. */
export interface Account {
  headline: string;
  tone: Status;
  /** When the watch ran, and whether this is masked. */
  about: string;
  lines: Line[];
  advice: string[];
  duration: number;
  /** The times of day at which it began and ended. */
  ends: string[];
  cuts: Span[];
  pauses: Span[];
  rows: Row[];
  findings: string[];
}

export function accountOf(record: WatchRecord, verdict: WatchVerdict, masked: boolean): Account {
  const seen = record.tracks.flatMap(({ sources, subnets }) => [...sources, ...subnets]);
  const hide = maskerOf([...seen, ...record.located, ...(record.forwarded?.addresses ?? [])], []);
  const quote = (text: string): string => oneLine(masked ? hide(text) : text);
  const at = (time: number): string => timeOfDay(record, time, timeZone);
  const [start, end] = inWholeSeconds(record, [0, record.duration]);
  const ran = `Started on ${record.started.slice(0, 10)} at ${at(0)}, and ran for ${lengthInWords(end - start)}.`;
  const lanes = Object.keys(laneNames);
  const tracks = [...record.tracks].sort((a, b) => lanes.indexOf(a.lane) - lanes.indexOf(b.lane));
  return {
    headline: verdict.headline,
    tone: verdict.tone,
    about: `${ran} Times are UTC.${masked ? " Addresses are partly hidden." : ""}`,
    lines: tell(record, verdict, { isLive: false, timeZone, quote }),
    advice: verdict.advice,
    duration: record.duration,
    ends: [at(start), at(end)],
    cuts: outages(record),
    pauses: record.pauses,
    rows: tracks.map((track) => ({
      lane: track.lane,
      label: quote(describe(sourceOf(track))),
      alarm: verdict.alarms.get(track),
      spans: track.spans,
      times: track.spans.map((span) => inWholeSeconds(record, span).map(at).join(" to ")),
    })),
    findings: verdict.findings.map(({ rule, status, summary }) => `${rule}, ${status}: ${quote(summary)}`),
  };
}

export function toText({ headline, about, lines, advice, rows, findings }: Account): string {
  const section = (title: string, items: string[]): string[] =>
    items.length > 0 ? [title, ...items.map((item) => `- ${item}`), ""] : [];
  const seenBy = (lane: string): string[] =>
    rows.filter((row) => row.lane === lane).map(({ label, times }) => `${label}: ${times.join(", ")}`);
  return [
    "Kill-switch test by dyetrace",
    about,
    "",
    headline,
    "",
    ...section(
      "What happened",
      lines.map(({ text }) => text),
    ),
    ...section("What to do", advice),
    ...Object.entries(laneTitles).flatMap(([lane, title]) => section(title, seenBy(lane))),
    ...section("Technical findings, with times in minutes and seconds from the start", findings),
    ...section("What this test cannot prove", limits),
  ].join("\n");
}

/** The format is in docs/method.md. Fields may be added to it. Any other change needs a new version. */
export function toJSON(record: WatchRecord, { status, headline, findings }: WatchVerdict): string {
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
  return JSON.stringify(saved, null, 2);
}
