// Compares a watch's exits with each other, which needs no baseline.
import { firstSeen, roundMs, seenFrom, stamp, type Track } from "../watch/record";
import type { Status } from "./finding";
import { closest, describe, isOneNetwork, type Source } from "./relation";
import { finding, laneNames, type Remark, type Showing, sharesNetwork, showingOf, sourceOf } from "./watch-remark";

/** While a VPN connects, probes that left just before it are still being answered. */
export const connectingMs = 4 * roundMs;

/** A VPN that came up after the watch had begun. */
export interface Takeover {
  /** The VPN's first exit. */
  by: Track;
  /** The exits that it took over from. */
  from: Track[];
  /** From this time on, those exits are a leak. */
  since: number;
}

/** Both lists are in the order of first sight. */
export function findTakeover(bare: Track[], hidden: Track[]): Takeover | undefined {
  const [by] = hidden;
  if (!by) return undefined;
  const from = bare.filter((track) => firstSeen(track) < firstSeen(by) - roundMs);
  return from.length > 0 ? { by, from, since: firstSeen(by) + connectingMs } : undefined;
}

/** Exits are in the order of first sight. `takeover` is by one that looks like a VPN's. */
export function judgeExits(exits: Track[], disguises: string[], takeover: Takeover | undefined): Remark[] {
  if (!takeover) return changesOfExit(exits, disguises);
  const isBare = (exit: Track): boolean => sharesNetwork(sourceOf(exit), takeover.from);
  const bare = exits.filter(isBare);
  const others = exits.filter((exit) => !isBare(exit));
  const connected =
    `At ${stamp(firstSeen(takeover.by))} ${describe(sourceOf(takeover.by))}, which looks like a VPN’s or a host’s, ` +
    `took over from ${takeover.from[0]?.name}. What showed before that is not counted.`;
  return [
    ...bare.flatMap((track) => afterTakeover(track, takeover)),
    ...changesOfExit(takeover.from, disguises),
    ...changesOfExit(others, disguises),
    [finding("before", "informational", connected)],
  ];
}

function afterTakeover(track: Track, { since }: Takeover): Remark[] {
  const time = seenFrom(track, since);
  if (time === undefined) return [];
  const stayed = time === since && firstSeen(track) < since;
  const summary =
    `At ${stamp(time)} ${laneNames[track.lane]} ${stayed ? "still came out at" : "came back to"} ` +
    `${describe(sourceOf(track))}, on the network that showed before the VPN. If that is your own, sites could see it.`;
  return [[finding("returned", "warning", summary, track.sources), track, [showingOf(track, since)]]];
}

/** Compares each address with those before it. */
function changesOfExit(exits: Track[], disguises: string[]): Remark[] {
  let noted = false; // a NAT with a pool of addresses would give a note for each
  return exits.flatMap((track, i): Remark[] => {
    const source = sourceOf(track);
    const earlier = exits.slice(0, i).map(sourceOf);
    const family = earlier.filter(({ version }) => version === source.version);
    const [first] = [...family, ...earlier];
    if (!first) return [];
    const relation = closest(source, earlier);
    const say = (rule: string, status: Status, rest: string, showings?: Showing[]): Remark[] => {
      const summary = `At ${stamp(firstSeen(track))} ${laneNames[track.lane]} came out at ${describe(source)}, ${rest}`;
      return [[finding(rule, status, summary, [source, first]), track, showings]];
    };
    if (relation === "same_address" || relation === "same_prefix") return []; // as a privacy address is
    if (relation === "same_operator") {
      if (noted || family.length === 0 || !isOneNetwork(closest(source, family))) return [];
      noted = true;
      return say("other_exit", "informational", "another address of the same operator.");
    }
    if ([source, first].every(({ address }) => disguises.includes(address))) {
      const rest = `which looks like a VPN’s or a host’s, as ${first.address} does.`;
      return family.length > 0 ? say("other_exit", "informational", rest) : [];
    }
    if (relation === "operator_unknown" && family.length === 0) {
      const rest = `and it is unknown whether that is the network of ${first.address}. Check that it is not your own.`;
      return say("families", "unknown", rest);
    }
    const left = exits.slice(0, i).filter((exit) => isOneNetwork(closest(sourceOf(exit), [first])));
    const showings = suspectsOf(exits, disguises, source, first);
    const roundTrip = disguises.includes(first.address) ? [] : thereAndBack(left, track, showings);
    if (roundTrip.length > 0) return roundTrip;
    const rest =
      relation === "other_operator"
        ? `on a different network than ${describe(first)}. If either is your own, sites could see it.`
        : `and not at ${first.address}. Whether they share an operator is unknown: check that neither is your own.`;
    return say("networks", "warning", rest, showings);
  });
}

/** Of two networks, all exits of the one that does not look like a VPN's. If neither does, those of the later one. */
function suspectsOf(exits: Track[], disguises: string[], later: Source, first: Source): Showing[] {
  const [suspect, other] = disguises.includes(later.address) ? [first, later] : [later, first];
  const rival = disguises.includes(other.address) ? undefined : other;
  return exits
    .filter((exit) => isOneNetwork(closest(sourceOf(exit), [suspect])))
    .map((exit) => ({ ...showingOf(exit), rival }));
}

/** Where nothing says which of two networks is the VPN, either the change or the return may be the leak. */
function thereAndBack(left: Track[], other: Track, showings: Showing[]): Remark[] {
  const changed = firstSeen(other);
  for (const track of left) {
    const ceased = !track.spans.some(([from, to]) => from <= changed && to > changed + connectingMs);
    const back = track.spans.find(([from]) => from > changed)?.[0];
    if (!ceased || back === undefined) continue;
    const summary =
      `At ${stamp(back)} ${laneNames[track.lane]} came back to ${describe(sourceOf(track))}, ` +
      `which it had left for ${describe(sourceOf(other))} at ${stamp(changed)}. ` +
      `If ${track.name} is your own, the return is a leak. If ${other.name} is, the time between was one.`;
    const found = finding("returned", "warning", summary, [sourceOf(track), sourceOf(other)]);
    return [
      [found, track],
      [found, other, showings],
    ];
  }
  return [];
}
