// Judges a visitor's watch. It can show a leak, and never that there is none.
import { firstSeen, lastSeen, stamp, type Track, type WatchRecord } from "../watch/record";
import { parseAddress, scopeOf } from "./address";
import { type Baseline, type Exposure, judgeBaseline } from "./baseline";
import { areaOf, byGravity, type Finding, gravest, isAlarm, type Status } from "./finding";
import { closest, describe, isOneNetwork } from "./relation";
import { type Answer, answerTo, type Word } from "./watch-answer";
import { blindSpans, blindStretches, neverSeen, untestedVersion } from "./watch-blind";
import { findTakeover, judgeExits, type Takeover } from "./watch-exits";
import { type Leak, leaksOf } from "./watch-leaks";
import {
  finding,
  holds,
  laneNames,
  type Remark,
  type Showing,
  sharesNetwork,
  showingOf,
  showingOfSubnet,
  sourceOf,
} from "./watch-remark";
import { judgeResolvers } from "./watch-resolvers";

export interface WatchVerdict extends Answer {
  /** What the saved JSON says. It is never a pass. */
  status: Status;
  /** The colour of the answer, which follows its word. */
  tone: Status;
  findings: Finding[];
  leaks: Leak[];
  /** The tracks that an alarm is about. */
  alarms: Map<Track, Status>;
  /** When an exit that looks like a VPN's first showed, or 0. */
  vpnFrom: number;
}

const tones: Record<Word, Status> = {
  Hidden: "consistent",
  "Address hidden": "informational",
  Exposed: "leak",
  "Possibly exposed": "warning",
  "Not tested": "unknown",
};

export function judgeWatch(record: WatchRecord, baseline: Baseline | undefined, treatAsPublic: string[]): WatchVerdict {
  const tracks = [...record.tracks].sort((a, b) => firstSeen(a) - firstSeen(b));
  const resolvers = tracks.filter(({ lane }) => lane === "dns");
  const exits = tracks.filter(({ lane, name }) => {
    const address = lane === "dns" ? undefined : parseAddress(name);
    return address !== undefined && scopeOf(address, treatAsPublic) === "public";
  });
  const remarks = [
    ...judgePaths(record, baseline, exits, resolvers),
    ...blindStretches(record),
    ...neverSeen(record, exits, resolvers),
  ];
  const alarms = alarmsOf(remarks, exits);
  const findings = byGravity([...new Map(remarks.map(([f]) => [f.summary, f])).values()]);
  const leaks = leaksOf(record, remarks);
  const firstDisguised = exits.find(({ name }) => record.disguises.includes(name));
  const vpnFrom = firstDisguised ? firstSeen(firstDisguised) : 0;
  const answer = answerTo({ record, findings, exits, leaks, vpnFrom, hasBaseline: baseline !== undefined });
  return {
    ...answer,
    status: statusOf(record, findings, exits),
    tone: tones[answer.word],
    findings,
    leaks,
    alarms,
    vpnFrom,
  };
}

/** Marks the addresses that a leak's line names, and else the track that the finding is about. */
function alarmsOf(remarks: Remark[], exits: Track[]): Map<Track, Status> {
  const alarms = new Map<Track, Status>();
  for (const [{ rule, status }, track, showings = []] of remarks.filter(([found]) => isAlarm(found.status))) {
    const named = exits.filter((exit) =>
      showings.some(({ lane, source }) => lane === exit.lane && source.address === exit.name),
    );
    const isCertain = status === "leak" || rule === "watch.unprotected";
    for (const marked of named.length > 0 ? named : [track]) {
      if (marked && alarms.get(marked) !== "leak") alarms.set(marked, isCertain ? "leak" : status);
    }
  }
  return alarms;
}

/** Whether the record is evidence against a VPN. That none was at work can be seen again at any time. */
export function showsLeak({ findings }: WatchVerdict): boolean {
  return findings.some(({ rule, status }) => isAlarm(status) && rule !== "watch.unprotected");
}

function judgePaths(record: WatchRecord, baseline: Baseline | undefined, exits: Track[], resolvers: Track[]): Remark[] {
  const own = exits.filter((exit) => baseline && isOneNetwork(closest(sourceOf(exit), baseline.addresses)));
  const away = exits.filter((exit) => !own.includes(exit));
  const disguised = away.filter(({ name }) => record.disguises.includes(name));
  const undisguised = away.filter((exit) => !sharesNetwork(sourceOf(exit), disguised));
  // In a family that the baseline never saw, another network may be a tunnel broker's or a second uplink's.
  const mayHide = (exit: Track): boolean =>
    disguised.includes(exit) || baseline?.addresses.some(({ version }) => version === sourceOf(exit).version) === true;
  if (own.length > 0 && !away.some(mayHide)) return [...unprotected(own), ...alsoShown(away)];

  const fromOwn = findTakeover(own, away);
  const fromUnknown = findTakeover(undisguised, disguised);
  const known = baseline ? againstBaseline(record, baseline, { own, away, resolvers }, fromOwn) : [];
  const alarmed = known.filter(([{ status }]) => isAlarm(status)).map(([, track]) => track);
  const since = Math.max(fromOwn?.since ?? 0, fromUnknown?.since ?? 0);
  return [
    ...known,
    ...noVPN(record, exits),
    ...judgeExits(away, record.disguises, fromUnknown),
    ...judgeResolvers(record, resolvers, exits, since).filter(([, track]) => !alarmed.includes(track)),
  ];
}

function unprotected(own: Track[]): Remark[] {
  const summary = "Traffic comes out on the network that you remembered, so no VPN is hiding it.";
  return own.map((track) => [finding("unprotected", "warning", summary), track]);
}

function noVPN({ roles }: WatchRecord, exits: Track[]): Remark[] {
  if (exits.length === 0 || exits.some(({ name }) => roles[name] !== "provider")) return [];
  const summary =
    "Every exit looks like a home or mobile connection, so this watch tests no VPN. Connect yours, and start again.";
  return [[finding("no_vpn", "informational", summary, exits.map(sourceOf))]];
}

function alsoShown(away: Track[]): Remark[] {
  return away.map((track) => {
    const summary = `Traffic also comes out at ${describe(sourceOf(track))}, which is not known to be a VPN’s.`;
    return [finding("families", "unknown", summary, track.sources), track];
  });
}

function statusOf(record: WatchRecord, findings: Finding[], exits: Track[]): Status {
  const alarms = findings.filter(({ status }) => isAlarm(status));
  if (alarms.length > 0) return gravest(alarms) === "leak" ? "leak" : "warning";
  if (exits.length === 0) return "unknown";
  if (holds(findings, "watch.no_vpn")) return "informational";
  const isIncomplete = blindSpans(record).length > 0 || untestedVersion(record, exits) !== undefined;
  if (isIncomplete || holds(findings, "watch.unclear_resolver")) return "unknown";
  const notes = ["watch.other_exit", "watch.resolver", "watch.outage", "watch.before"];
  return notes.some((rule) => holds(findings, rule)) ? "informational" : "unknown";
}

/** What was seen before the VPN came up is no leak. */
function againstBaseline(
  { disguises, roles, forwarded }: WatchRecord,
  baseline: Baseline,
  { own, away, resolvers }: Record<"own" | "away" | "resolvers", Track[]>,
  takeover: Takeover | undefined,
): Remark[] {
  const since = takeover?.since ?? 0;
  const counts = (seen: Pick<Track, "spans">): boolean => lastSeen(seen) >= since;
  const exposures = [...away, ...own.filter(counts)].map((track): Exposure => {
    const source = sourceOf(track);
    return { via: track.lane === "https" ? "http" : "webrtc", source, disguise: disguises.includes(source.address) };
  });
  // The page may have been loaded through a proxy that is no longer in use.
  const passedOn = forwarded && sharesNetwork(forwarded.exit, away) ? forwarded.addresses : [];
  const aboutExits = judgeBaseline(baseline, exposures, [], passedOn, laneNames.https).map((found): Remark => {
    const lane = found.rule.startsWith("http") ? "https" : found.rule.split(".")[0];
    const track = own.find((each) => each.lane === lane && each.name === found.subject);
    return track ? dated(found, track, showingOf(track, since)) : [found];
  });
  // Each operator's resolvers are judged apart, since each may have leaked at another time.
  const aboutResolvers = resolvers.filter(counts).flatMap((track) => {
    const subnets = track.subnets.filter(counts);
    const asked = track.sources.map((source) => ({ ...source, role: roles[source.address], client_subnets: subnets }));
    const aboutDNS = judgeBaseline(baseline, exposures, asked, []).filter((found) => areaOf(found) === "dns");
    return aboutDNS.map((found) => {
      const subnet = subnets.find(({ prefix }) => prefix === found.subject);
      return dated(found, track, subnet ? showingOfSubnet(subnet, since) : showingOf(track, since));
    });
  });
  const remarks = [...aboutExits, ...aboutResolvers];
  if (!takeover) return remarks;
  const connected = stamp(firstSeen(takeover.by));
  const before = `Your own network showed before another took over at ${connected}. That part is not counted.`;
  return [...remarks, [finding("before", "informational", before)]];
}

function dated(found: Finding, track: Track, showing: Showing): Remark {
  return [{ ...found, summary: `${found.summary} First at ${stamp(firstSeen(showing))}.` }, track, [showing]];
}
