// Says when a watch could not have seen a leak. Silence is never a sign that there was none.
import {
  dnsSilences,
  familyOutages,
  type Lane,
  outageMs,
  outages,
  stamp,
  type Track,
  type WatchRecord,
  webRTCSilences,
} from "../watch/record";
import { joined, lengthOf, type Span, without } from "../watch/spans";
import { finding, laneNames, list, type Remark, sourceOf } from "./watch-remark";

/** A shorter gap is drawn, but a busy device has those too, so it does not change the headline. */
const notableMs = 5000;
const spansNamed = 3;

function during(spans: Span[]): string {
  const named = spans.slice(0, spansNamed).map(([from, to]) => `from ${stamp(from)} to ${stamp(to)}`);
  return list(spans.length > spansNamed ? [...named, "later again"] : named);
}

/** When one IP version gave no answer though the other did. One that the site cannot test is not expected to. */
function downAlone(record: WatchRecord, version: number): Span[] {
  if (record.lacksVersions?.includes(version)) return [];
  return without(familyOutages(record, version), outages(record), outageMs);
}

/** Both leave out what an outage explains, and the few seconds that resolvers and WebRTC take to recover from one. */
function blindToDNS(record: WatchRecord): Span[] {
  return without(dnsSilences(record), outages(record), notableMs);
}

function blindToWebRTC(record: WatchRecord, version: number): Span[] {
  return without(webRTCSilences(record, version), familyOutages(record, version), notableMs);
}

export function blindStretches(record: WatchRecord): Remark[] {
  const remarks: Remark[] = [];
  if (record.unrecorded !== undefined) {
    const summary =
      `At ${stamp(record.unrecorded)} the server was too busy or its store of visits was unavailable, ` +
      "so a leak may not show. Start again.";
    remarks.push([finding("unrecorded", "unknown", summary)]);
  }
  for (const version of [4, 6]) {
    if (downAlone(record, version).length === 0) continue;
    const summary =
      `No HTTPS probe over IPv${version} was answered ${during(familyOutages(record, version))}. ` +
      `The page was blind over IPv${version} then, so a leak there may not show.`;
    remarks.push([finding("family_outage", "unknown", summary)]);
  }
  if (record.pauses.length > 0) {
    const summary =
      `The page was blind ${during(record.pauses)}: it sent no probes. ` +
      "The device slept, the browser held the page back, or the clock was set forward.";
    remarks.push([finding("paused", "unknown", summary)]);
  }
  if (blindToDNS(record).length > 0) {
    const summary =
      `No look-up is known to have arrived ${during(dnsSilences(record))}. ` +
      "The page was blind to DNS then, and queries that left in clear and were lost would not show.";
    remarks.push([finding("dns_silent", "unknown", summary)]);
  }
  for (const version of [4, 6]) {
    if (blindToWebRTC(record, version).length === 0) continue;
    const summary =
      `WebRTC showed no IPv${version} address ${during(webRTCSilences(record, version))}. ` +
      "The page was blind to it then.";
    remarks.push([finding("webrtc_silent", "unknown", summary)]);
  }
  if (outages(record).length > 0) {
    const summary =
      `No HTTPS probe was answered ${during(outages(record))}. A kill switch does that, ` +
      "but the page was blind then to any traffic that left and did not reach this server.";
    remarks.push([finding("outage", "informational", summary)]);
  }
  return remarks;
}

export interface Blindness {
  /** In everyday words. */
  reason: string;
  spans: Span[];
  isPause?: boolean;
}

/** Why and when the page was blind, other than in an outage of the whole connection. The gravest comes first. */
export function blindSpans(record: WatchRecord): Blindness[] {
  const { unrecorded, duration, pauses } = record;
  const noWebRTC = joined([...blindToWebRTC(record, 4), ...blindToWebRTC(record, 6)], 0);
  const all: Blindness[] = [
    { reason: "the test server had a fault", spans: unrecorded === undefined ? [] : [[unrecorded, duration]] },
    ...[4, 6].map((version) => ({
      reason: `IPv${version}, one of the two kinds of address, got no answer`,
      spans: downAlone(record, version),
    })),
    { reason: "the page was paused", spans: pauses.filter((pause) => lengthOf(pause) > notableMs), isPause: true },
    { reason: "site look-ups got no answer", spans: blindToDNS(record) },
    { reason: "the browser’s video-call feature got no answer", spans: noWebRTC },
  ];
  return all.filter(({ spans }) => spans.length > 0);
}

function showed(exits: Track[], lane: Lane, version: number): boolean {
  return exits.some((exit) => exit.lane === lane && sourceOf(exit).version === version);
}

/** Says which IP versions the site cannot test, if there are any. */
export function limitOfSite({ lacksVersions }: WatchRecord): string | undefined {
  if (!lacksVersions) return undefined;
  if (lacksVersions.length > 1) return "cannot test IPv4 and IPv6, the two kinds of address, one by one";
  return `cannot test IPv${lacksVersions[0]}, one of the two kinds of address`;
}

/** An IP version that the site cannot test, or by which HTTPS never got through with no sign that the visitor's side is why. */
export function untestedVersion({ reachable, lacksVersions }: WatchRecord, exits: Track[]): number | undefined {
  if (lacksVersions) return lacksVersions[0];
  const isBlocked = (version: number): boolean => reachable.includes(version) && !showed(exits, "webrtc", version);
  return [4, 6].find((version) => !showed(exits, "https", version) && !isBlocked(version));
}

/** What never answered was not tested. */
export function neverSeen(record: WatchRecord, exits: Track[], resolvers: Track[]): Remark[] {
  const missing = [4, 6].flatMap((version) =>
    (["https", "webrtc"] as const)
      .filter((lane) => !showed(exits, lane, version))
      .map((lane) => `${laneNames[lane]} over IPv${version}`),
  );
  if (resolvers.length === 0 && !record.lacksDNS) missing.push(laneNames.dns);
  const remarks: Remark[] = record.lacksDNS ? [[finding("no_dns", "unknown", "This site cannot test DNS.")]] : [];
  const limit = limitOfSite(record);
  if (limit) remarks.push([finding("reach", "unknown", `This site ${limit}.`)]);
  if (missing.length === 0) return remarks;
  const summary = `Nothing is known about ${list(missing)}: no probe showed a public address.`;
  remarks.push([finding("silent", "unknown", summary)]);
  const untested = untestedVersion(record, exits);
  if (untested && !limit && exits.length > 0) {
    const doubt =
      `No HTTPS probe got through over IPv${untested}, and nothing shows that your side blocked it. ` +
      `The fault may be this server’s, so other sites may see you by IPv${untested}.`;
    remarks.push([finding("reach", "unknown", doubt)]);
  }
  return remarks;
}
