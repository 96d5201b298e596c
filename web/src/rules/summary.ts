// Gathers every finding about a visit, and sums them up.
import type { Endpoint, Finding } from "../api/types.gen";
import type { State, Test } from "../state";
import { closest, describe, isOneNetwork } from "./relation";
import { judgeWebRTC } from "./webrtc";

/** "running" is for what has no answer yet. */
export type Tone = Finding["status"] | "running";

export interface Summary {
  tone: Tone;
  headline: string;
  detail: string;
  /** Gravest first. */
  findings: Finding[];
}

const gravestFirst: readonly Finding["status"][] = [
  "warning",
  "mismatch",
  "unknown",
  "informational",
  "compatible",
  "consistent",
];

const testsByRule: Record<string, Test> = { http: "web", webrtc: "webrtc", dns: "dns", visit: "dns", quic: "quic" };

export function testOf(finding: Finding): Test {
  return testsByRule[finding.rule.split(".")[0] ?? ""] ?? "web";
}

export function gravest(findings: Finding[]): Finding["status"] | undefined {
  return gravestFirst.find((status) => findings.some((finding) => finding.status === status));
}

/** The addresses that web requests came from, the page's own first. */
export function webEndpoints({ page, report }: State): Endpoint[] {
  const { ip, location, network } = page.connection;
  return [{ ...ip, location, network }, ...(report?.http ?? []).filter(({ address }) => address !== ip.address)];
}

function isPublic({ scope }: Endpoint): boolean {
  return scope === "public";
}

export function hasPublicAddress(state: State): boolean {
  return webEndpoints(state).some(isPublic);
}

/** The findings that can be shown by now, gravest first. That something is missing is not final while its test runs. */
export function findingsOf(state: State): Finding[] {
  const { report, running, candidates, exposed } = state;
  if (!report || running.includes("web")) return [];
  const web = report.http.filter(isPublic);
  const all = [
    ...pageAddress(state, web),
    ...missingFamilies(state, web),
    ...judgeWebRTC({ candidates, exposed, web, stun: report.stun.filter(isPublic) }),
    ...report.findings,
  ].filter((finding) => finding.status !== "unknown" || !running.includes(testOf(finding)));
  return gravestFirst.flatMap((status) => all.filter((finding) => finding.status === status));
}

/** The page loaded before the visit began, so the server's rules have not seen its address. */
function pageAddress(state: State, web: Endpoint[]): Finding[] {
  const [page] = webEndpoints(state);
  if (!page || !isPublic(page) || web.length === 0 || isOneNetwork(closest(page, web))) return [];
  return [
    {
      rule: "http.page",
      status: "warning",
      summary: "This page was loaded from a different public address than its tests used.",
      compared: [page, ...web].map((source, i) => ({
        label: i === 0 ? "The page" : "Web requests",
        value: describe(source),
      })),
      limit: "A connection that changed in between, or a rotating proxy, looks the same as a leak.",
    },
  ];
}

/** A family that was never tried could be leaking; one that was tried and did not get through is not in use. */
function missingFamilies({ page, plan }: State, web: Endpoint[]): Finding[] {
  if (web.length === 0) return [];
  return [4, 6]
    .filter((version) => !web.some((endpoint) => endpoint.version === version))
    .map((version) => {
      const tried = !page.local && plan?.paths.some((path) => path.version === version);
      return {
        rule: "http.reach",
        status: tried ? "informational" : "unknown",
        summary: tried
          ? `No request got through over IPv${version}. Your connection lacks it or blocks it, or cannot reach this server by it.`
          : `This server cannot test IPv${version}, so whether that takes another path is unknown.`,
        compared: [],
        limit: "It tests the path to this server only.",
      };
    });
}

export function summarise(state: State): Summary {
  const findings = findingsOf(state);
  const say = (tone: Tone, headline: string, detail: string): Summary => ({ tone, headline, detail, findings });
  const worst = gravest(findings);
  const { scope } = state.page.connection.ip;

  if (worst === "warning") {
    return say(
      "warning",
      "Possible leak: your traffic leaves in more than one way",
      "If you use a VPN or proxy, some traffic may be going around it. Without one, this can be a second uplink or an IPv6 tunnel.",
    );
  }
  if (!hasPublicAddress(state)) {
    const [place, network] =
      scope === "loopback" ? ["this computer", "loopback"] : ["your own network", "a private path"];
    return {
      tone: state.running.length > 0 ? "running" : "unknown",
      headline: "A local test: fingerprints only, no verdict on leaks",
      detail: `The server runs on ${place}, so nothing crossed the internet. Your browser’s fingerprints below are real, but ${network} cannot show your public address, your DNS resolver, or whether a VPN leaks.`,
      findings: [],
    };
  }
  if (state.running.length > 0) {
    return say("running", "Testing your connection…", "Results appear as they arrive. This takes a few seconds.");
  }
  if (state.failure) {
    return say("unknown", "The tests could not finish", `${state.failure} Whether anything leaks is unknown.`);
  }
  if (worst === "unknown" || worst === undefined) {
    return say(
      "unknown",
      "Incomplete: some checks gave no answer",
      "Silence proves nothing, so this is not a pass. Each line says what is missing.",
    );
  }
  const caveat = "With a VPN on, make sure that the operator shown is your VPN’s and not your own provider.";
  if (findings.some((finding) => testOf(finding) === "dns" && finding.status === "informational")) {
    return say("informational", "Your traffic leaves through one network; check who answers your DNS", caveat);
  }
  return say("consistent", "Every test saw the same network", `Web requests, WebRTC, QUIC and DNS agree. ${caveat}`);
}
