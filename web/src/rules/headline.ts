// Picks a row of the table of headlines. The table and the original of this code are in the server's rules package.
import type { Standing } from "./baseline";
import { type Finding, isUntestedDNS, type Status } from "./finding";
import { headlines } from "./tables.gen";

export type Headline = (typeof headlines)[number];

export interface Situation {
  /** Those about where traffic comes out. */
  findings: Pick<Finding, "rule" | "status">[];
  /** It is undefined without a baseline. */
  standing?: Standing;
  /** The role of each public web address. */
  exits: string[];
  udp_only?: boolean;
}

export function headlineOf(situation: Situation): Headline {
  const facts = factsOf(situation);
  // The last row needs no fact, so one always fits.
  return headlines.find((row) => row.when.every((fact) => facts[fact])) ?? headlines[0];
}

function factsOf({ findings, standing, exits, udp_only }: Situation): Record<Headline["when"][number], boolean> {
  const has = (status: Status, fits: (rule: string) => boolean): boolean =>
    findings.some((finding) => finding.status === status && fits(finding.rule));
  const isDNS = (rule: string): boolean => rule.startsWith("dns.");
  const everyExitIs = (role: string): boolean => exits.length > 0 && exits.every((other) => other === role);
  return {
    own: standing === "own",
    hidden: standing === "hidden",
    leak: has("leak", (rule) => !rule.startsWith("machine.")),
    machine_leak: has("leak", (rule) => rule.startsWith("machine.")),
    unmet_expectation: has("mismatch", (rule) => rule.startsWith("expect.")),
    warning_beyond_dns: has("warning", (rule) => !isDNS(rule)),
    dns_warning: has("warning", isDNS),
    unknown: has("unknown", (rule) => !isUntestedDNS({ rule })),
    dns_untested: findings.some(isUntestedDNS),
    dns_note: has("informational", isDNS),
    note: has("informational", (rule) => rule !== "http.reach"),
    looks_like_home: everyExitIs("provider"),
    looks_disguised: everyExitIs("disguise"),
    wants_a_vpn: standing !== undefined && !has("consistent", (rule) => rule === "expect.asn"),
    udp_only: udp_only === true,
  };
}
