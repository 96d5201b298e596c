// What a visitor's watch saw, and when. Times are milliseconds since its start.
import type { ClientSubnet, Sightings } from "../api/types.gen";
import { formatAddress, mask, parseAddress } from "../rules/address";
import { operatorName, type Source } from "../rules/relation";
import { gapsBetween, joined, type Span } from "./spans";

/** The time between rounds of probes. WebRTC takes part in every other one. */
export const roundMs = 500;

export type Lane = "https" | "webrtc" | "dns";

/** One exit address, or one operator's resolvers, and the times at which it was seen. */
export interface Track {
  lane: Lane;
  name: string;
  sources: [Source, ...Source[]];
  /** In order, and never empty. */
  spans: Span[];
  /** What the resolvers passed on, and when. */
  subnets: (ClientSubnet & { spans: Span[] })[];
}

export interface WatchRecord {
  started: string;
  duration: number;
  tracks: Track[];
  /** When the page did not run, as in a sleep. */
  pauses: Span[];
  /** The longest time from one round to the next. */
  longestPause: number;
  /** The exits that are classified as a VPN's, a relay's or Tor's. */
  disguises: string[];
  /** Those of them that are known only to be in a data centre, as an office may be. */
  dataCentres: string[];
  /** What each resolver's address is used for. An exit is here if it is a home or mobile provider's. */
  roles: Sightings["roles"];
  /** The IP versions by which others reached the server meanwhile. */
  reachable: number[];
  /** The addresses that a proxy passed on when the page was loaded, and the exit by which that was. */
  forwarded?: { exit: Source; addresses: Source[] };
  /** The times of which the server has told all that it saw. Only it knows of DNS probes. */
  read: Span[];
  /** When the server first could not keep what it saw. */
  unrecorded?: number;
  /** Whether the browser has ever offered a candidate, or has only ended its gatherings without one. */
  webRTC?: "offered" | "restricted";
  /** Set on a site that cannot test DNS. */
  lacksDNS?: boolean;
  /** The IP versions for which the site has no host of their own, and so cannot test. */
  lacksVersions?: number[];
  /** One source from each place that was seen, so that an export can mask the names of those places. */
  located: Source[];
}

/** Sightings this close are one span: it forgives one lost probe. */
const joinedMs: Record<Lane, number> = { https: 2.5 * roundMs, dns: 2.5 * roundMs, webrtc: 5 * roundMs };
/** Less than this without an answer is jitter. */
export const outageMs = 4 * roundMs;
/** The server is asked every other round, so its account lags by that much more. */
const unreadMs = outageMs + 2 * roundMs;
/** An exit that was seen this recently is the present one. */
const recentMs = 3 * roundMs;

export function newRecord(now: Date): WatchRecord {
  return {
    started: now.toISOString(),
    duration: 0,
    tracks: [],
    pauses: [],
    longestPause: 0,
    disguises: [],
    dataCentres: [],
    roles: {},
    reachable: [],
    read: [[0, 0]],
    located: [],
  };
}

export function noteRound(record: WatchRecord, time: number): void {
  const gap = time - record.duration;
  if (gap > 3 * roundMs) record.pauses.push([record.duration, time]);
  record.longestPause = Math.max(record.longestPause, gap);
  record.duration = Math.max(record.duration, time);
}

export function noteRead(record: WatchRecord, span: Span): void {
  record.read = joined([...record.read, span], 0);
}

export function notePlace({ located }: WatchRecord, { address, version, location }: Source): void {
  if (location?.status !== "known") return;
  const isSame = ({ location: other }: Source): boolean =>
    other?.status === "known" && other.city === location.city && other.subdivision === location.subdivision;
  if (!located.some(isSame)) located.push({ address, version, location });
}

/** A large resolver asks from a new address for almost every query. */
function resolverGroup({ address, network }: Source): string {
  const parsed = parseAddress(address);
  const block = parsed ? `${formatAddress(mask(parsed, 24, 48))}/${parsed.version === 4 ? 24 : 48}` : address;
  return operatorName(network) ?? block;
}

/** Sightings may be noted in any order. */
export function noteSighting(record: WatchRecord, lane: Lane, source: Source, time: number): Track {
  const name = lane === "dns" ? resolverGroup(source) : source.address;
  let track = record.tracks.find((t) => t.lane === lane && t.name === name);
  if (!track) {
    track = { lane, name, sources: [source], spans: [], subnets: [] };
    record.tracks.push(track);
  } else if (!track.sources.some(({ address }) => address === source.address)) {
    track.sources.push(source);
  }
  track.spans = joined([...track.spans, [time, time]], joinedMs[lane]);
  return track;
}

export function noteSubnet(track: Track, subnet: ClientSubnet, time: number): void {
  const known = track.subnets.find(({ prefix }) => prefix === subnet.prefix);
  if (known) known.spans = joined([...known.spans, [time, time]], joinedMs.dns);
  else track.subnets.push({ ...subnet, spans: [[time, time]] });
}

type Seen = Pick<Track, "spans">;

export const firstSeen = ({ spans }: Seen): number => spans[0]?.[0] ?? 0;
export const lastSeen = ({ spans }: Seen): number => spans.at(-1)?.[1] ?? 0;

/** The first time, at or after `since`, at which it was seen. */
export function seenFrom({ spans }: Seen, since: number): number | undefined {
  const span = spans.find(([, to]) => to >= since);
  return span && Math.max(span[0], since);
}

/** When the page ran and none of some tracks was seen. The wait for the first sighting is no silence. */
function silences(tracks: Track[], { pauses, duration }: WatchRecord, longerThan: number): Span[] {
  const seen = joined(
    tracks.flatMap(({ spans }) => spans),
    0,
  );
  const [first] = seen;
  if (!first) return [];
  const laterPauses = pauses.filter(([, to]) => to > first[0]);
  return gapsBetween([...seen, ...laterPauses], duration, longerThan);
}

function tracksOf({ tracks }: WatchRecord, lane: Lane, version?: number): Track[] {
  return tracks.filter((track) => track.lane === lane && (!version || track.sources[0].version === version));
}

/** The address of each IP version that sites saw at the end of the record, if they saw one. */
export function presentExits(record: WatchRecord): Track[] {
  return [4, 6].flatMap((version) => {
    const [latest] = tracksOf(record, "https", version).sort((a, b) => lastSeen(b) - lastSeen(a));
    return latest && record.duration - lastSeen(latest) <= recentMs ? latest : [];
  });
}

/** When no HTTPS probe was answered in either family. */
export function outages(record: WatchRecord): Span[] {
  return silences(tracksOf(record, "https"), record, outageMs);
}

/** When no HTTPS probe of one IP version was answered, whatever the other did. */
export function familyOutages(record: WatchRecord, version: number): Span[] {
  return silences(tracksOf(record, "https", version), record, outageMs);
}

/** When WebRTC showed no address of one IP version, though it had before. */
export function webRTCSilences(record: WatchRecord, version: number): Span[] {
  return silences(tracksOf(record, "webrtc", version), record, 2 * outageMs);
}

/** When no look-up is known to have reached the server: none came, or the server could not be asked. */
export function dnsSilences(record: WatchRecord): Span[] {
  if (record.lacksDNS) return [];
  return joined([...silences(tracksOf(record, "dns"), record, unreadMs), ...unread(record)], 0);
}

/** When the page ran, and the server has not told what it saw. */
function unread({ read, pauses, duration }: WatchRecord): Span[] {
  return gapsBetween([...read, ...pauses], duration, unreadMs);
}

/** As on a stopwatch. */
export function stamp(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}
