// One answer to "am I leaking?". Only findings about paths decide it.
import { busyNotice } from "../api/busy";
import type { Endpoint } from "../api/types.gen";
import type { State, Test } from "../state";
import { areaOf, type Finding, gravest, isAboutPaths, isAlarm, isUntestedDNS, type Status } from "./finding";
import { findingsOf, standing } from "./findings";
import { type Headline, headlineOf } from "./headline";
import { hasPublicAddress, isListedDisguise, isPublic, lookOf, webEndpoints } from "./sightings";

/** "running" is for what has no answer yet. */
export type Tone = Status | "running";

export interface Summary {
  tone: Tone;
  headline: string;
  detail: string;
  /** What needs a look, gravest first. What agrees is left to the cards. */
  findings: Finding[];
  /** The tests that a provisional summary still waits for. */
  awaited?: Test[];
}

export type Words = [tone: Tone, headline: string, detail: string, awaited?: Test[]];

export function summarise(state: State): Summary {
  const all = findingsOf(state);
  const paths = all.filter(isAboutPaths);
  const judgeable = hasPublicAddress(state);
  const [tone, headline, detail, awaited] = judgeable ? verdict(state, paths) : withoutPublicAddress(state);
  const notable = judgeable ? paths.filter(isNotable) : [];
  return {
    tone,
    headline,
    detail,
    awaited,
    findings: [...notable, ...all.filter((f) => givesAway(f))],
  };
}

/** Where no VPN is at work, every test has the same news. The addresses tell it once. */
function isNotable(finding: Finding): boolean {
  if (finding.cause === "unprotected") return areaOf(finding) === "web";
  return finding.status !== "consistent" && finding.status !== "compatible";
}

/** "hidden": something seems to hide the visitor. "bare": nothing does. Only "hidden" makes agreement good news. */
export type Cover = "hidden" | "bare" | "unclear";

export function coverOf(state: State): Cover {
  const looks = looksOf(state);
  if (standing(state) === "own") return "bare";
  if (hidingAddresses(state).length > 0) return "hidden";
  return looks.length > 0 && looks.every((look) => look === "home") ? "bare" : "unclear";
}

/** The web addresses that are known to hide the visitor. A data centre's does only if it is not the remembered one. */
export function hidingAddresses(state: State): Endpoint[] {
  const isElsewhere = standing(state) === "hidden";
  const listed = state.profiles.filter(isListedDisguise).map(({ address }) => address);
  return webEndpoints(state).filter(
    ({ address }) => lookOf(state, address) === "disguise" && (isElsewhere || listed.includes(address)),
  );
}

/** What a site could notice about the browser. Data sets that contradict each other are not the visitor's doing. */
function givesAway(finding: Finding): boolean {
  return !isAboutPaths(finding) && isAlarm(finding.status) && !finding.rule.startsWith("intel.");
}

const testing: Words = [
  "running",
  "Testing your connection…",
  "Results appear as they arrive. This takes a few seconds.",
];

const udpOnly =
  "This test sees only some of your traffic. It misses web requests that go another way, and a proxy or secure DNS set in the browser.";

function headlineFor(state: State, findings: Pick<Finding, "rule" | "status">[]): Headline {
  const exits = looksOf(state).map((look) => (look === "home" ? "provider" : (look ?? "unclear")));
  // Until both web addresses are in, the page's own address alone would seem to be all there is.
  const settled = state.running.includes("web") ? undefined : standing(state);
  return headlineOf({ findings, standing: settled, exits, udp_only: state.outside !== undefined });
}

/** What the page of a single test must say above its result. It cannot give a pass, since it runs only some tests. */
export function cautionOf(state: State): Words | undefined {
  const alarms = findingsOf(state).filter((finding) => isAboutPaths(finding) && isAlarm(finding.status));
  const { tone, headline, detail } = headlineFor(state, alarms);
  const isBare = !state.running.includes("web") && coverOf(state) === "bare";
  return isAlarm(tone) || isBare ? [tone, headline, detail] : undefined;
}

function verdict(state: State, paths: Finding[]): Words {
  const hasNoResult = paths.every((finding) => areaOf(finding) === "headers");
  const row = headlineFor(state, hasNoResult ? [...paths, { rule: "visit.report", status: "unknown" }] : paths);
  // Bad news does not wait for the other tests.
  if (isAlarm(row.tone)) return [row.tone, row.headline, row.detail];
  const isIncomplete = gravest(paths.filter((finding) => !isUntestedDNS(finding))) === "unknown";
  if (state.running.some((test) => test !== "device")) return soFar(state, isIncomplete);
  if (state.failure) {
    return ["unknown", "The tests could not finish", `${state.failure} Whether anything leaks is unknown.`];
  }
  const remarks = row.tone === "unknown" ? [] : [caveatOf(state), state.outside && udpOnly];
  return [row.tone, row.headline, [row.detail, ...remarks].filter(Boolean).join(" ")];
}

/** That the tests agree is a pass only if something also seems to hide the visitor. */
function caveatOf(state: State): string | undefined {
  const looks = looksOf(state);
  if (looks.every((look) => look === "home")) return undefined;
  if (!looks.every((look) => look === "disguise"))
    return "With a VPN on, make sure that your address is the VPN’s and not your own.";
  const { profiles } = state;
  if (!profiles.every(isListedDisguise))
    return "Your address is in a data centre, as those of VPNs and of some offices are.";
  const known = profiles[0]?.classification;
  if (known?.verdict === "tor") return "Sites see an address of Tor.";
  return known?.operator ? `Sites see a server of ${known.operator}.` : "Sites see a VPN’s address.";
}

/** These may take seconds to be sure: DNS waits for a fallback resolver, and the others for what may be blocked. */
const slowTests = { dns: "DNS", webrtc: "WebRTC", quic: "QUIC" } as const;

/** What can be said once the web addresses are in and classified. It keeps the tone of a running test: it is no pass. */
function soFar(state: State, incomplete: boolean): Words {
  const { running, failure } = state;
  if (state.isWaiting) return ["running", "Waiting for a turn…", busyNotice];
  if (failure || running.includes("web") || running.includes("vpn")) return testing;
  const awaited = (["dns", "webrtc", "quic"] as const).filter((test) => running.includes(test));
  const names = new Intl.ListFormat("en-GB").format(awaited.map((test) => slowTests[test]));
  let headline = "your traffic leaves through one network";
  if (incomplete) headline = "some checks gave no answer";
  else if (looksOf(state).every((look) => look === "home")) headline = "no VPN seems to hide you";
  return ["running", `So far, ${headline}`, `Still testing ${names}, which can change this.`, awaited];
}

function looksOf(state: State): ReturnType<typeof lookOf>[] {
  return webEndpoints(state)
    .filter(isPublic)
    .map(({ address }) => lookOf(state, address));
}

function withoutPublicAddress(state: State): Words {
  const { page, running, askedOutside, failure } = state;
  if (askedOutside) {
    const cause =
      failure ?? "None of the public services answered. This computer may be offline, or its network may block them.";
    return running.length > 0
      ? testing
      : ["unknown", "Your public address could not be learnt", `${cause} Whether anything leaks is unknown.`];
  }
  const tone = running.length > 0 ? "running" : "unknown";
  if (page.offers_audit) {
    return [
      tone,
      "What this browser shows",
      "Its fingerprints below are real. Nothing crossed the internet, so this page cannot show your public address, or what WebRTC gives away. The button asks public services for those.",
    ];
  }
  if (page.connection.ip.scope === "loopback") {
    return [
      tone,
      "A local test: no verdict on leaks",
      "The server runs on this computer, so nothing crossed the internet. Your browser’s fingerprints below are real, but this page cannot show your public address, who answers your DNS, or whether a VPN leaks.",
    ];
  }
  return [
    tone,
    "No verdict on leaks: the server sees a private address",
    "Either it is on your own network, or something in front of it, such as a proxy or a container’s network, hides visitors’ addresses.",
  ];
}
