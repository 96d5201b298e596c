import assert from "node:assert/strict";
import { test } from "node:test";
import { findingsOf } from "./findings";
import { fixFor } from "./fixes";
import { finding, from, isp4, isp6, looking, stateOf, vpn4, vpn6 } from "./states.fixture";
import { cautionOf, coverOf, summarise } from "./summary";

const [v4, loopback] = [vpn4, from("127.0.0.1", undefined, "loopback")];
const visit = (changes) => summarise(stateOf(changes));

for (const [name, changes, tone] of [
  ["everything agrees", {}, "consistent"],
  ["a third-party resolver", { findings: [finding("dns.resolver", "informational")] }, "informational"],
  ["all agree, from a home connection", { profiles: looking("home_or_mobile", vpn4, vpn6) }, "informational"],
  ["all agree, from who knows where", { profiles: [] }, "informational"],
  ["one unknown", { findings: [finding("dns.resolver", "unknown")] }, "unknown"],
  ["no candidates", { candidates: [], exposed: [] }, "unknown"],
  [
    "a warning outweighs an unknown",
    { findings: [finding("dns.resolver", "unknown"), finding("quic.address", "warning")] },
    "warning",
  ],
  ["nothing wrong yet", { running: ["dns"] }, "running"],
  ["the browser's fingerprint has no say", { running: ["device"] }, "consistent"],
  ["a warning does not wait", { running: ["dns"], findings: [finding("quic.address", "warning")] }, "warning"],
  ["but waits for both web addresses", { running: ["web"], findings: [finding("quic.address", "warning")] }, "running"],
  ["a stale report", { failure: "The server could not be reached." }, "unknown"],
  ["no report", { report: undefined }, "unknown"],
  ["the device refuses IPv6", { http: [v4], ipv6Refused: true }, "consistent"],
  ["IPv6 is silent, while others reach the server by it", { http: [v4], reachable: [4, 6] }, "consistent"],
  ["IPv6 is silent, and nobody knows why", { http: [v4], reachable: [4] }, "unknown"],
  ["the server has no IPv6", { http: [v4], plan: { paths: [{ version: 4 }] } }, "unknown"],
  ["IPv6 works for WebRTC only", { http: [v4], exposed: [vpn4, vpn6] }, "unknown"],
  [
    "IPv4 arrives from a private address",
    { page: vpn6, http: [vpn6, from("172.17.0.1", undefined, "private")], exposed: [vpn6] },
    "unknown",
  ],
  ["another address of the operator", { exposed: [from("198.51.100.8", 64500), vpn6] }, "informational"],
  ["the page came another way", { page: isp4 }, "warning"],
  ["a header passes on an address", { clues: [finding("headers.proxy", "warning")] }, "warning"],
  [
    "a mismatch is no leak",
    { clues: [finding("client.tls", "mismatch"), finding("clue.mss", "informational")] },
    "consistent",
  ],
  ["loopback", { page: loopback, http: [loopback], exposed: [] }, "unknown"],
]) {
  test(name, () => assert.equal(visit(changes).tone, tone));
}

for (const [name, changes, says] of [
  ["DNS is still out", { running: ["dns", "device"] }, /^So far, .* one network Still testing DNS,/],
  ["three are", { running: ["webrtc", "dns", "quic"] }, /Still testing DNS, WebRTC and QUIC,/],
  ["from a home", { running: ["dns"], profiles: looking("home_or_mobile", vpn4, vpn6) }, /^So far, no VPN/],
  ["IPv6 is silent, and may yet be explained", { running: ["quic"], http: [v4] }, /^So far, .* one network/],
  ["a finished test gave nothing", { running: ["dns"], candidates: [], exposed: [] }, /^So far, some checks gave no/],
  ["not before the addresses are in", { running: ["web", "dns"] }, /^Testing/],
  ["nor before they are classified", { running: ["vpn", "dns"] }, /^Testing/],
  ["nor from a stale report", { running: ["dns"], failure: "The server could not be reached." }, /^Testing/],
]) {
  test(`provisionally: ${name}`, () => {
    const { tone, headline, detail } = visit(changes);
    assert.equal(tone, "running");
    assert.match(`${headline} ${detail}`, says);
  });
}

const google = from("198.18.53.53", 64502);
const resolver = (source, ...subnets) => ({
  ...source,
  client_subnets: subnets.map(([prefix, asn]) => ({ ...from(prefix.split("/")[0], asn), prefix })),
});
const remembered = (addresses, resolvers = []) => ({ version: 1, addresses, resolvers });
const forwarding = (source) => ({ clues: [finding("headers.proxy", "warning")], forwarded: [source] });
const home = remembered([isp4, isp6], [google]);
const [bare, otherBare] = [from("203.0.113.7"), from("198.51.100.7")];
const oneFamily = (source, changes) => ({
  page: source,
  http: [source],
  exposed: [source],
  ipv6Refused: true,
  ...changes,
});

for (const [name, baseline, changes, want] of [
  ["a sound tunnel", home, {}, "consistent"],
  ["another home network is no pass", home, { profiles: looking("home_or_mobile", vpn4, vpn6) }, "informational"],
  [
    "a new family that is no VPN's",
    remembered([isp4]),
    { page: isp4, http: [isp4, vpn6], exposed: [isp4, vpn6], profiles: [] },
    "warning",
  ],
  [
    "a new family that is a VPN's",
    remembered([isp4]),
    { page: isp4, http: [isp4, vpn6], exposed: [isp4, vpn6] },
    "leak http webrtc",
  ],
  ["a header passes on the home address", home, forwarding(isp4), "leak headers"],
  ["a header passes on another", home, forwarding(from("203.0.113.77")), "warning"],
  ["the VPN is off", home, { page: isp4, http: [isp4, isp6], exposed: [isp4, isp6] }, "leak http http"],
  [
    "off, with a new address",
    home,
    oneFamily(from("203.0.113.99", 64501), { resolvers: [resolver(isp4)] }),
    "leak http",
  ],
  [
    "off, with two uplinks",
    remembered([isp4, vpn6]),
    { page: isp4, http: [isp4, vpn6], exposed: [isp4, vpn6], findings: [finding("http.families", "warning")] },
    "leak http http",
  ],
  ["IPv6 outside", home, { http: [vpn4, isp6], exposed: [vpn4, isp6] }, "leak http webrtc"],
  ["WebRTC shows a new address of the provider", home, { exposed: [from("203.0.113.99", 64501), vpn6] }, "leak webrtc"],
  ["only the STUN server saw it", home, { stun: [isp4] }, "leak webrtc"],
  ["the provider's resolver", home, { resolvers: [resolver(from("2001:db8:2::53", 64501))] }, "leak dns"],
  [
    "the same public resolver as at home",
    home,
    { resolvers: [resolver(google)], roles: { [google.address]: "public_resolver" } },
    "informational",
  ],
  [
    "the same resolver, of a provider",
    home,
    { resolvers: [resolver(google)], roles: { [google.address]: "provider" } },
    "leak dns",
  ],
  [
    "a listed VPN without an operator, and the provider's resolver",
    home,
    oneFamily(otherBare, { resolvers: [resolver(isp4)] }),
    "leak dns",
  ],
  ["the home subnet passed on", remembered([isp4]), { resolvers: [resolver(google, ["203.0.113.0/24"])] }, "leak dns"],
  [
    "the VPN's subnet passed on",
    remembered([isp4]),
    { resolvers: [resolver(google, ["198.51.100.0/24", 64500])] },
    "consistent",
  ],
  [
    "no data: the old address beside a new one",
    remembered([bare]),
    oneFamily(otherBare, { exposed: [bare] }),
    "leak webrtc",
  ],
  ["no data: only a new address", remembered([bare]), oneFamily(otherBare, { profiles: [] }), "unknown"],
  [
    "no data: the old IPv6 prefix beside a new IPv4 address",
    remembered([bare, from(isp6.address)]),
    { page: otherBare, http: [otherBare, from(isp6.address)], exposed: [otherBare, from(isp6.address)], profiles: [] },
    "warning",
  ],
  [
    "a leak does not hide behind a missing test",
    home,
    { http: [vpn4, isp6], candidates: [], exposed: [] },
    "leak http",
  ],
  ["an unreadable baseline is not used", "unreadable", { exposed: [isp4, vpn6] }, "warning"],
]) {
  test(`against a baseline: ${name}`, () => {
    const { tone, findings } = visit({ ...changes, baseline });
    const leaking = findings.filter(({ status }) => status === "leak").map(({ rule }) => rule.split(".")[0]);
    assert.equal([tone, ...leaking].join(" "), want);
  });
}

const atHome = { page: isp4, http: [isp4, isp6], profiles: looking("home_or_mobile", isp4, isp6) };

test("with the VPN off, every test says so, and what to do", () => {
  const state = stateOf({ ...atHome, baseline: home, resolvers: [resolver(google)] });
  assert.match(summarise(state).headline, /^Not protected/);
  assert.match(fixFor(summarise(state).findings[0], state), /^Connect your VPN/);
  for (const area of ["http", "webrtc", "dns"]) {
    const statuses = findingsOf(state)
      .filter(({ rule }) => rule.startsWith(area))
      .map(({ status }) => status);
    assert.deepEqual([...new Set(statuses)], ["leak"], area);
  }
});

for (const [name, changes, cover, caution] of [
  ["behind a VPN", { baseline: home }, "hidden", undefined],
  ["at the remembered home", { ...atHome, baseline: home }, "bare", /^Not protected/],
  ["at a remembered address that looks like a VPN's", { baseline: remembered([vpn4]) }, "bare", /^Not protected/],
  ["at some home", atHome, "bare", /^No VPN/],
  ["on an unknown network", { profiles: [] }, "unclear", undefined],
  ["with IPv6 outside", { http: [vpn4, isp6], baseline: home }, "hidden", /^Leak/],
  [
    "with a doubtful resolver",
    { findings: [finding("dns.resolver", "warning")] },
    "hidden",
    /^Possible leak: your DNS/,
  ],
]) {
  test(`the cover, and a single test's caution: ${name}`, () => {
    const state = stateOf(changes);
    assert.equal(coverOf(state), cover);
    assert.match(cautionOf(state)?.[1] ?? "none", caution ?? /^none$/);
  });
}
