// The server judges whose address a torrent client shows. Only the page has the baseline, and so only it can say "leak".
import type { Endpoint, TorrentSource } from "../api/types.gen";
import type { Baseline } from "../rules/baseline";
import { byGravity, type Finding, values } from "../rules/finding";
import { closest, describe, isOneNetwork } from "../rules/relation";
import { isPublic } from "../rules/sightings";
import type { TorrentState } from "./state";

/** The addresses that announces came from, and the further ones that they declared, each once. IPv4 comes first. */
export function addressesOf(sources: TorrentSource[]): { seen: Endpoint[]; declared: Endpoint[] } {
  const once = (all: Endpoint[]): Endpoint[] => [...new Map(all.map((each) => [each.address, each])).values()];
  const seen = once(sources).sort((a, b) => a.version - b.version);
  const declared = once(sources.flatMap((source) => source.declared));
  return { seen, declared: declared.filter(({ address }) => !seen.some((other) => other.address === address)) };
}

/** The findings, gravest first. The server's rules package has the same rule, and both are held to the same cases. */
export function findingsOf({ report, baseline }: TorrentState): Finding[] {
  if (!report) return [];
  const judged: Finding[] = report.torrent_findings.map((finding) => ({
    ...finding,
    // A finding of the server begins its comparison with the address that it is about.
    subject: finding.compared[0]?.value.split(" ")[0],
  }));
  const { seen, declared } = addressesOf(report.torrent_sources);
  const leaks = baseline
    ? [
        ...leaksAmong(seen, "Trackers see", baseline),
        ...leaksAmong(declared, "Your torrent client tells trackers", baseline),
      ]
    : [];
  if (leaks.length === 0) return byGravity(judged);
  // Beside a leak, what the other rules say of an address is redundant or falsely reassuring.
  return byGravity([
    ...leaks,
    ...judged.filter(({ rule }) => rule !== "torrent.address" && rule !== "torrent.declared"),
  ]);
}

function leaksAmong(addresses: Endpoint[], opening: string, baseline: Baseline): Finding[] {
  return addresses.filter(isPublic).flatMap((source): Finding[] => {
    const relation = closest(source, baseline.addresses);
    if (!isOneNetwork(relation)) return [];
    const whose = relation === "same_operator" ? "an address of your own provider" : "your own address";
    return [
      {
        rule: "torrent.baseline",
        status: "leak",
        summary: `${opening} ${whose}, ${describe(source)}.`,
        subject: source.address,
        compared: [...values("Seen now", [source]), ...values("Remembered", baseline.addresses)],
        limit: "It holds only if the VPN was off when the network was remembered.",
      },
    ];
  });
}
