// Candidates are judged here and not on the server, because they can hold addresses that
// the server has no other way to learn.
import type { Value } from "../api/types.gen";
import { type Address, derivedFromMAC, embeddedIPv4, formatAddress, parseAddress, scopeOf } from "./address";
import type { Candidate } from "./candidate";
import { type Finding, values } from "./finding";
import { closest, describe, isOneNetwork, type Source } from "./relation";

export interface WebRTCEvidence {
  candidates: Candidate[];
  /** The public addresses in the candidates, from `publicAddresses`, with their operators. */
  exposed: Source[];
  /** Public addresses from which our STUN server heard this visit. */
  stun: Source[];
  /** Public addresses of web requests. */
  web: Source[];
  /** Those of them that may be going around a VPN. */
  suspects?: Source[];
}

/** The visitor's own addresses in the candidates. A relay's address is the relay's, but its related address is not. */
function ownAddresses(candidates: Candidate[]): Address[] {
  return candidates
    .flatMap(({ type, address, relatedAddress }) => [type === "relay" ? "" : address, relatedAddress ?? ""])
    .flatMap((text) => parseAddress(text) ?? []);
}

/** Each public address that the candidates give away, once. */
export function publicAddresses(candidates: Candidate[], treatAsPublic: readonly string[]): Source[] {
  const sources = ownAddresses(candidates)
    .map((address) => embeddedIPv4(address) ?? address)
    .filter((address) => scopeOf(address, treatAsPublic) === "public")
    .map((address) => ({ address: formatAddress(address), version: address.version }));
  return [...new Map(sources.map((source) => [source.address, source])).values()];
}

const limit =
  "It cannot say which address is your own, and a site that you allow to use the camera or microphone may see more.";

function finding(status: Finding["status"], summary: string, compared: Value[] = [], rule = "webrtc.address"): Finding {
  return { rule, status, summary, compared, limit };
}

export function judgeWebRTC({ candidates, exposed, stun, web, suspects = [] }: WebRTCEvidence): Finding[] {
  // What only the STUN server saw can raise a warning or a note, but is no ground for a pass.
  const unreported = stun
    .filter((source) => !exposed.some(({ address }) => address === source.address))
    .map((source) => compare(source, web, suspects, "WebRTC traffic that your browser did not report"))
    .filter(({ status }) => status === "warning" || status === "informational");
  return [
    ...unreported,
    ...exposed.map((source) => compare(source, web, suspects, "WebRTC")),
    ...gaps(candidates, exposed, web),
    ...hardwareAddresses(candidates),
  ];
}

function compare(source: Source, web: Source[], suspects: Source[], label: string): Finding {
  const family = web.filter(({ version }) => version === source.version);
  // Where web requests did not use this family, the other can still share its operator.
  const counterparts = family.length > 0 ? family : web;
  const compared = [...values(label, [source]), ...values("Your address", counterparts)];
  const relation = closest(source, counterparts);
  const ip = `IPv${source.version}`;

  const say = (status: Finding["status"], rest: string): Finding =>
    finding(status, `${label} shows ${describe(source)}, ${rest}`, compared);

  if (isOneNetwork(relation) && isOneNetwork(closest(source, suspects))) {
    return { ...say("warning", "on the network that may be going around your VPN."), cause: "web" };
  }
  if (relation === "same_address")
    return finding("consistent", `${label} shows the same ${ip} address as the address test.`, compared);
  if (relation === "same_operator" && family.length > 0) {
    return say(
      "informational",
      "another address of the same company. That is usual where many people share addresses, and matters if your VPN or proxy is on your own provider’s network.",
    );
  }
  if (isOneNetwork(relation)) return say("compatible", "in the same network as your address.");
  if (relation === "other_operator") return say("warning", "on a different network than your address.");
  if (family.length > 0) return say("warning", "a public address that the address test did not see.");
  return say(
    "unknown",
    `and the address test has no public ${ip} address to compare it with. Check whether it is your own.`,
  );
}

/** A family that web requests use and WebRTC is silent about has not been tested. */
function gaps(candidates: Candidate[], exposed: Source[], web: Source[]): Finding[] {
  if (candidates.length === 0) {
    return [finding("unknown", "WebRTC gave no answer, so what it could reveal is unknown.")];
  }
  if (exposed.length === 0) {
    return [finding("unknown", "WebRTC gave no public address, so there was nothing to compare.")];
  }
  return [4, 6]
    .filter((v) => web.some(({ version }) => version === v) && !exposed.some(({ version }) => version === v))
    .map((v) => finding("unknown", `WebRTC gave no public IPv${v} address, so its IPv${v} path is unknown.`));
}

function hardwareAddresses(candidates: Candidate[]): Finding[] {
  return [...new Set(ownAddresses(candidates).filter(derivedFromMAC).map(formatAddress))].map((address) =>
    finding(
      "informational",
      `${address} is derived from a MAC address, so its last half can identify this device on any network.`,
      [{ label: "WebRTC", value: address }],
      "webrtc.mac",
    ),
  );
}
