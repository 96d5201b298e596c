// What the rules about a watch have in common.
import type { Lane, Track } from "../watch/record";
import { clipped, type Span } from "../watch/spans";
import { type Finding, type Status, values } from "./finding";
import { closest, isOneNetwork, type Source } from "./relation";

export const laneNames: Record<Lane, string> = { https: "HTTPS", webrtc: "WebRTC", dns: "DNS" };

/** Something that showed and should not have, and when it did. */
export interface Showing {
  /** The visitor's address, the resolver that got their look-ups, or the subnet that it passed on. */
  kind: "address" | "lookups" | "subnet";
  lane: Lane;
  source: Source;
  spans: Span[];
  /** The other address, where nothing says which of two is the VPN's. */
  rival?: Source;
  /** Whether all that speaks against it is that nothing else got through then. */
  inOutage?: boolean;
}

/** A finding, with the track that it is about and, for an alarm, what showed. */
export type Remark = [Finding, Track?, Showing[]?];

export function showingOf(track: Track, since = 0, until = Number.POSITIVE_INFINITY): Showing {
  const kind = track.lane === "dns" ? "lookups" : "address";
  return { kind, lane: track.lane, source: sourceOf(track), spans: clipped(track.spans, [since, until]) };
}

export function showingOfSubnet(subnet: Track["subnets"][number], since: number): Showing {
  const spans = clipped(subnet.spans, [since, Number.POSITIVE_INFINITY]);
  return { kind: "subnet", lane: "dns", source: { ...subnet, address: subnet.prefix }, spans };
}

export const holds = (findings: Finding[], rule: string): boolean => findings.some((found) => found.rule === rule);

export const list = (items: string[]): string => new Intl.ListFormat("en-GB").format(items);

export function finding(rule: string, status: Status, summary: string, seen: Source[] = []): Finding {
  const limit = "A page sees only its own probes, and only those that reach this server.";
  return { rule: `watch.${rule}`, status, summary, compared: values("Seen now", seen), limit };
}

export const sourceOf = (track: Track): Source => track.sources[0];

export function sharesNetwork(source: Source, others: Track[]): boolean {
  return isOneNetwork(closest(source, others.map(sourceOf)));
}
