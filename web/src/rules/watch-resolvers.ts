// Judges a watch's resolvers by what they and the exits look like, which needs no baseline.
import {
  firstSeen,
  lastSeen,
  outageMs,
  outages,
  roundMs,
  seenFrom,
  stamp,
  type Track,
  type WatchRecord,
} from "../watch/record";
import { contains, parseAddress } from "./address";
import { closest, describe, isOneNetwork, type Source } from "./relation";
import { finding, type Remark, sharesNetwork, showingOf, showingOfSubnet, sourceOf } from "./watch-remark";

/** A resolver that first shows up later than this after the first has taken over, or joined in. */
const lateResolverMs = 10 * roundMs;

const owners: Record<string, string | undefined> = {
  provider: "a home or mobile provider",
  institution: "a business, school or government",
};

/** A watch's exits, by what they may be. */
interface Exits {
  /** Those that look like a VPN's. Where none does, all that are not known to be a provider's. */
  hiding: Track[];
  /** Those that showed beside an exit that looks like a VPN's. */
  suspect: Track[];
  /** Whether any looks like a VPN's. */
  disguised: boolean;
}

function sortExits({ disguises, roles }: WatchRecord, exits: Track[]): Exits {
  const hiding = exits.filter(({ name }) => disguises.includes(name));
  if (hiding.length > 0) {
    return { hiding, suspect: exits.filter((exit) => !sharesNetwork(sourceOf(exit), hiding)), disguised: true };
  }
  return { hiding: exits.filter(({ name }) => roles[name] !== "provider"), suspect: [], disguised: false };
}

/** Whether a source is known to be on another network than the exits that may be hiding the visitor. */
function isElsewhere(source: Source, { hiding, disguised }: Exits): boolean {
  if (hiding.length === 0) return false;
  const relation = closest(source, hiding.map(sourceOf));
  return relation === "other_operator" || (relation === "operator_unknown" && disguised);
}

/** Resolvers are in the order of first sight. Before `since` the VPN was not yet up. */
export function judgeResolvers(record: WatchRecord, resolvers: Track[], seenExits: Track[], since: number): Remark[] {
  const exits = sortExits(record, seenExits);
  const usualUntil = Math.max(resolvers[0] ? firstSeen(resolvers[0]) + lateResolverMs : 0, since);
  return resolvers.flatMap((track): Remark[] => {
    const remarks = [...judgeOwner(record, track, exits, since), ...judgeSubnets(track, exits, since)];
    if (!remarks.some(([{ status }]) => status === "warning"))
      remarks.push(...judgeOutages(record, track, exits, since));
    return remarks.length === 0 && firstSeen(track) > usualUntil ? [lateResolver(track)] : remarks;
  });
}

function judgeOwner({ roles }: WatchRecord, track: Track, exits: Exits, since: number): Remark[] {
  const source = sourceOf(track);
  const time = seenFrom(track, since);
  if (time === undefined || !isElsewhere(source, exits)) return [];
  const role = roles[source.address];
  const answered = `At ${stamp(time)} your DNS was answered by ${describe(source)}`;
  const ifYours = "If that is your own network, DNS goes around the VPN, and it sees every site you visit.";
  const owner = sharesNetwork(source, exits.suspect)
    ? "the network that may be going around your VPN"
    : owners[role ?? ""];
  if (owner) {
    const found = finding("provider_resolver", "warning", `${answered}, ${owner}. ${ifYours}`, track.sources);
    return [[{ ...found, cause: "dns" }, track, [showingOf(track, since)]]];
  }
  if (role !== "unclear") return [];
  const summary = `${answered}, and the data does not show whether that is a home provider. ${ifYours}`;
  return [[finding("unclear_resolver", "unknown", summary, track.sources), track]];
}

/** A look-up that arrives while the tunnel carries nothing has taken another way, whoever the resolver is. */
function judgeOutages(record: WatchRecord, track: Track, exits: Exits, since: number): Remark[] {
  if (!isElsewhere(sourceOf(track), exits)) return [];
  const udp = record.tracks.filter((each) => each.lane === "webrtc" && sharesNetwork(sourceOf(each), exits.hiding));
  return outages(record).flatMap(([began, ended]): Remark[] => {
    // Queries are still on their way as an outage begins, and get through before HTTPS as it ends.
    const [from, to] = [Math.max(began + outageMs, since), ended - outageMs];
    const time = seenFrom(track, from);
    const tunnelWorked = udp.some((each) => (seenFrom(each, from) ?? to) < to);
    if (time === undefined || time >= to || tunnelWorked) return [];
    const summary =
      `At ${stamp(time)} your DNS reached ${describe(sourceOf(track))}, while your other traffic was cut off. ` +
      "So DNS has another way out, on which your own provider may see it.";
    const showing = { ...showingOf(track, from, to), inOutage: true };
    return [[{ ...finding("dns_in_outage", "warning", summary, track.sources), cause: "dns" }, track, [showing]]];
  });
}

/** A public resolver may pass on where a query came from, which shows the way that it took. */
function judgeSubnets(track: Track, exits: Exits, since: number): Remark[] {
  const holdsAny = (prefix: string, tracks: Track[]): boolean =>
    tracks.some(({ name }) => contains(prefix, parseAddress(name)));
  const isForeign = (subnet: Track["subnets"][number]): boolean => {
    if (holdsAny(subnet.prefix, exits.hiding)) return false;
    if (holdsAny(subnet.prefix, exits.suspect)) return true;
    // Some resolvers pass on a network of their own in place of the client's.
    const isStandIn = isOneNetwork(closest(subnet, track.sources));
    return subnet.network?.status === "known" && !isStandIn && isElsewhere(subnet, exits);
  };
  return track.subnets
    .filter((subnet) => lastSeen(subnet) >= since && isForeign(subnet))
    .map((subnet) => {
      const summary =
        `At ${stamp(seenFrom(subnet, since) ?? since)} your resolver told name servers that you are in ${subnet.prefix}, ` +
        "which is not your exit’s network. If it is your own, DNS goes around the VPN.";
      return [
        { ...finding("client_subnet", "warning", summary, [subnet]), cause: "dns" },
        track,
        [showingOfSubnet(subnet, since)],
      ];
    });
}

function lateResolver(track: Track): Remark {
  const summary =
    `At ${stamp(firstSeen(track))} a resolver of ${track.name} began to answer your DNS. ` +
    "That is a leak if it is your own provider’s, and usual for a second resolver that you or your VPN chose.";
  return [{ ...finding("resolver", "informational", summary, track.sources), subject: sourceOf(track).address }, track];
}
