// One answer to "am I leaking?". Only findings about paths decide it.
import type { State } from "../state";
import { areaOf, type Finding, gravest, isAboutPaths, isAlarm, type Status } from "./finding";
import { findingsOf, standing } from "./findings";
import { hasPublicAddress } from "./sightings";

/** "running" is for what has no answer yet. */
export type Tone = Status | "running";

export interface Summary {
  tone: Tone;
  headline: string;
  detail: string;
  /** What needs a look, gravest first. What agrees is left to the cards. */
  findings: Finding[];
}

type Words = [tone: Tone, headline: string, detail: string];

export function summarise(state: State): Summary {
  const all = findingsOf(state);
  const paths = all.filter(isAboutPaths);
  const judgeable = hasPublicAddress(state);
  const [tone, headline, detail] = judgeable ? verdict(state, paths) : withoutPublicAddress(state);
  const notable = judgeable ? paths.filter(({ status }) => status !== "consistent" && status !== "compatible") : [];
  return {
    tone,
    headline,
    detail,
    findings: [...notable, ...all.filter((f) => givesAway(f))],
  };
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

function verdict(state: State, paths: Finding[]): Words {
  const worst = gravest(paths);
  const place = standing(state);
  if (worst === "leak") {
    return [
      "leak",
      "Leak: your own connection shows",
      "Some of your traffic is hidden, and some shows the network that you asked this browser to remember.",
    ];
  }
  if (worst === "warning" && place !== "own") {
    return [
      "warning",
      "Possible leak: your traffic leaves in more than one way",
      "If you use a VPN or proxy, some traffic may be going around it. Without one, this can be a second uplink, an IPv6 tunnel or a DNS forwarder.",
    ];
  }
  if (state.running.length > 0) return testing;
  if (state.failure)
    return ["unknown", "The tests could not finish", `${state.failure} Whether anything leaks is unknown.`];
  if (place === "own") {
    return [
      "informational",
      "This is your own connection: nothing hides it",
      "Sites see the provider that you remembered. If a VPN should be on, it is not working, unless it runs on that same provider’s network.",
    ];
  }
  if (worst === "unknown" || !paths.some((finding) => areaOf(finding) !== "headers")) {
    return [
      "unknown",
      "Incomplete: some checks gave no answer",
      "Silence proves nothing, so this is not a pass. Each line says what is missing.",
    ];
  }

  const noted = (area: string): boolean =>
    paths.some((f) => areaOf(f) === area && f.status === "informational" && f.rule !== "http.reach");
  const caveat = place === "hidden" ? "Nothing showed the network that you remembered." : addressCaveat(state);
  if (noted("dns")) return ["informational", "Your addresses agree; check who answers your DNS", caveat];
  if (noted("web") || noted("webrtc") || noted("quic") || noted("headers")) {
    return ["informational", "One operator throughout, with something to know", caveat];
  }
  if (state.outside) {
    return [
      "informational",
      "This computer, its browser and its DNS use one network",
      `${caveat} A proxy or secure DNS set only in the browser is not seen from here, and QUIC is not tested.`,
    ];
  }
  return [
    "consistent",
    place === "hidden" ? "No leak found" : "Every test saw the same network",
    `Web requests, WebRTC, QUIC and DNS agree. ${caveat}`,
  ];
}

function addressCaveat({ profiles }: State): string {
  const all = (...verdicts: string[]): boolean =>
    profiles.length > 0 && profiles.every(({ classification }) => verdicts.includes(classification.verdict));
  if (all("home_or_mobile")) return "Your address looks like a home or mobile connection, so no VPN seems to hide it.";
  if (all("vpn_or_hosting", "tor")) return "Your address looks like a VPN’s, a relay’s or a data centre’s.";
  return "With a VPN on, make sure that your address is the VPN’s and not your own.";
}

function withoutPublicAddress(state: State): Words {
  const { page, running, askedOutside, failure } = state;
  if (askedOutside) {
    const cause =
      failure ?? "No STUN server told this computer a public address. It may be offline, or UDP may be blocked.";
    return running.length > 0
      ? testing
      : ["unknown", "Your public address could not be learnt", `${cause} Whether anything leaks is unknown.`];
  }
  const tone = running.length > 0 ? "running" : "unknown";
  if (page.connection.ip.scope === "loopback") {
    return [
      tone,
      "A local test: no verdict on leaks",
      "The server runs on this computer, so nothing crossed the internet. Your browser’s fingerprints below are real, but loopback cannot show your public address, your DNS resolver, or whether a VPN leaks.",
    ];
  }
  return [
    tone,
    "No verdict on leaks: the server sees a private address",
    "Either it is on your own network, or something in front of it, such as a proxy or a container’s NAT, hides visitors’ addresses.",
  ];
}
