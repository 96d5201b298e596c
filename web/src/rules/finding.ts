import type { Finding as ServerFinding, Value } from "../api/types.gen";
import type { Test } from "../state";
import { describe, type Source } from "./relation";

/** Only the page has the baseline, so only the page can say "leak". */
export type Status = ServerFinding["status"] | "leak";

export interface Finding extends Omit<ServerFinding, "status"> {
  status: Status;
  /** Where the remedy lies, if that is not in the finding's own area. "unprotected" means that no VPN is at work. */
  cause?: Area | "unprotected";
  /** The address or prefix that a finding against the baseline is about. */
  subject?: string;
}

/** The part of the page that a finding belongs to. */
export type Area = Test | "headers";

const areasByRule: Record<string, Area> = {
  http: "web",
  webrtc: "webrtc",
  dns: "dns",
  visit: "dns",
  quic: "quic",
  headers: "headers",
  clue: "vpn",
  intel: "device",
  client: "device",
  device: "device",
};

export function areaOf(finding: Finding): Area {
  return areasByRule[finding.rule.split(".")[0] ?? ""] ?? "web";
}

/** Whether a finding is about where traffic comes out, and not about what it looks like. */
export function isAboutPaths(finding: Finding): boolean {
  return areaOf(finding) !== "vpn" && areaOf(finding) !== "device";
}

const gravestFirst: readonly Status[] = [
  "leak",
  "mismatch",
  "warning",
  "unknown",
  "informational",
  "compatible",
  "consistent",
];

export function byGravity(findings: Finding[]): Finding[] {
  return gravestFirst.flatMap((status) => findings.filter((finding) => finding.status === status));
}

export function gravest(findings: Finding[]): Status | undefined {
  return byGravity(findings)[0]?.status;
}

/** Whether a finding only says that this site has no DNS test. That narrows a verdict, and does not make it incomplete. */
export function isUntestedDNS({ rule }: Pick<Finding, "rule">): boolean {
  return rule === "dns.untested";
}

export function isAlarm(status: string | undefined): boolean {
  return status === "leak" || status === "mismatch" || status === "warning";
}

export function values(label: string, sources: Source[]): Value[] {
  return sources.map((source) => ({ label, value: describe(source) }));
}

/** Why a report may lack what one of the site's servers saw, if it may. */
export function interruption({ findings }: { findings: { rule: string; summary: string }[] }): string | undefined {
  return findings.find(({ rule }) => rule === "visit.interrupted")?.summary;
}
