import assert from "node:assert/strict";
import { test } from "node:test";
import { answerOf, linesOf, remediesOf } from "./answer";
import { problemsOf } from "./problems";
import { remedyFor } from "./remedies";
import { finding, from, hosted, isp4, isp6, looking, stateOf, vpn4, vpn6 } from "./states.fixture";

const baseline = { version: 1, addresses: [isp4, isp6], resolvers: [] };
const atHome = { page: isp4, http: [isp4, isp6], profiles: looking("home_or_mobile", isp4, isp6) };
const publicDNS = from("198.18.53.53", 64502);
const resolver = (source, ...prefixes) => ({
  ...source,
  client_subnets: prefixes.map((prefix) => ({ ...from(prefix.split("/")[0], 64501), prefix })),
});
const about = (source, rule, status) => ({ ...finding(rule, status), compared: [{ value: source.address }] });
const noWebRTC = (gathering) => ({ candidates: [], exposed: [], gathering });
const noQUIC = { findings: [finding("quic.address", "unknown")] };
const [tor4, otherTor4] = [from("198.51.100.9", 64510), from("192.0.2.9", 64511)];
const throughTor = (changes) => ({
  ...noWebRTC("unsupported"),
  page: tor4,
  http: [tor4, otherTor4],
  profiles: looking("tor", tor4, otherTor4),
  findings: [finding("http.addresses", "warning")],
  ...changes,
});

for (const [name, changes, word] of [
  ["a sound tunnel", {}, "Hidden"],
  ["a public DNS service", { findings: [finding("dns.resolver", "informational")] }, "Hidden"],
  ["an address that is on no list", { profiles: [] }, "Cannot tell"],
  ["only one address is known as a VPN's", { profiles: looking("vpn_or_hosting", vpn4) }, "Cannot tell"],
  ["a data centre, which may be an office", { profiles: hosted(vpn4, vpn6) }, "Cannot tell"],
  ["a VPN beside a data centre", { profiles: [...looking("vpn_or_hosting", vpn4), ...hosted(vpn6)] }, "Cannot tell"],
  ["a data centre that is not the remembered network", { profiles: hosted(vpn4, vpn6), baseline }, "Hidden"],
  ["an unlisted network that is not the remembered one", { profiles: [], baseline }, "Probably hidden"],
  ["a home connection", atHome, "Possibly exposed"],
  ["the remembered home", { ...atHome, baseline }, "Exposed"],
  ["a second network", { exposed: [isp4, vpn6] }, "Possibly exposed"],
  ["a test is still running", { running: ["dns"] }, "Testing…"],
  ["the server is lost", { failure: "Gone." }, "Not fully tested"],
  ["a private address", { page: from("10.0.0.2", undefined, "private"), http: [] }, "Not tested"],
  ["WebRTC is turned off", noWebRTC("unsupported"), "Hidden"],
  ["WebRTC is restricted", noWebRTC("restricted"), "Hidden"],
  ["WebRTC got no answer", noWebRTC("timed_out"), "Not fully tested"],
  ["WebRTC tried, and found nothing", noWebRTC("complete"), "Not fully tested"],
  ["WebRTC broke", noWebRTC("failed"), "Not fully tested"],
  ["WebRTC seems restricted, but the server heard it", { ...noWebRTC("restricted"), stun: [vpn4] }, "Not fully tested"],
  ["WebRTC seems restricted, and leaks", { ...noWebRTC("restricted"), stun: [isp4], baseline }, "Exposed"],
  ["WebRTC is restricted at home", { ...atHome, ...noWebRTC("restricted") }, "Possibly exposed"],
  ["QUIC is restricted", { ...noQUIC, quicRestricted: true }, "Hidden"],
  ["QUIC got no answer", noQUIC, "Not fully tested"],
  ["QUIC seems restricted, but one arrived", { ...noQUIC, quicRestricted: true, quic: [vpn4] }, "Not fully tested"],
  ["two exits of Tor, and no IPv6", throughTor(), "Hidden"],
  ["Tor beside another address", throughTor({ profiles: looking("tor", tor4) }), "Possibly exposed"],
  ["Tor without IPv6, while WebRTC works", throughTor({ gathering: "timed_out" }), "Not fully tested"],
]) {
  test(`the answer: ${name}`, () => assert.equal(answerOf(stateOf(changes)).word, word));
}

test("public services never make the answer Hidden", () => {
  const outside = { addresses: [vpn4, vpn6], attempts: [], resolvers: [], findings: [], roles: {}, suspects: [] };
  assert.equal(answerOf(stateOf({ outside, askedOutside: true })).word, "Not fully tested");
});

const subnet = "203.0.113.0/24";
const leaks = [
  ["ipv6", isp6.address, { http: [vpn4, isp6], suspects: [isp6.address] }, finding("http.families", "warning")],
  ["ipv6", isp6.address, { http: [vpn4], exposed: [vpn4, isp6] }],
  [
    "address",
    isp4.address,
    { http: [isp4, vpn6], page: isp4, suspects: [isp4.address] },
    finding("http.families", "warning"),
  ],
  ["webrtc", isp4.address, { exposed: [isp4, isp6] }],
  ["webrtc", isp4.address, { http: [vpn4], exposed: [isp4, isp6] }],
  ["webrtc", isp6.address, { exposed: [vpn4, isp6] }],
  ["quic", isp4.address, { quic: [isp4] }, finding("quic.address", "warning")],
  ["dns", isp4.address, { resolvers: [resolver(isp4)] }, about(isp4, "dns.resolver", "warning")],
  [
    "subnet",
    subnet,
    { resolvers: [resolver(publicDNS, subnet)] },
    about({ address: subnet }, "dns.client_subnet", "warning"),
  ],
];

for (const [kind, address, changes, ...findings] of leaks) {
  for (const known of [baseline, undefined]) {
    test(`one cause is one problem: ${kind} shows ${address}, ${known ? "with" : "without"} a baseline`, () => {
      const state = stateOf({ ...changes, findings, baseline: known });
      assert.deepEqual(
        problemsOf(state).map((problem) => [problem.kind, problem.shown.address]),
        [[kind, address]],
      );
      const remarks = linesOf(state).flatMap(({ remark }) => remark || []);
      assert.equal(remarks.length, 1);
      assert.equal(remarks[0].includes("If that is your own provider"), !known);
      assert.equal(remediesOf(state).length, 1);
    });
  }
}

test("a test that goes through the VPN is not blamed for web requests that do not", () => {
  const state = stateOf({ page: isp4, http: [isp4, vpn6], exposed: [vpn4, vpn6], baseline });
  assert.deepEqual(
    problemsOf(state).map(({ kind }) => kind),
    ["address"],
  );
  assert.equal(linesOf(state).find(({ name }) => name === "WebRTC").word, "No leak seen");
});

test("nothing is green in a data centre that may be the visitor's office", () => {
  const lines = linesOf(stateOf({ profiles: hosted(vpn4, vpn6), clues: [finding("headers.proxy", "consistent")] }));
  assert.ok(lines.every(({ colour }) => colour !== "consistent"));
});

test("a DNS service that may be the provider's is not called hidden", () => {
  const wordFor = (status, role) => {
    const changes = { resolvers: [resolver(publicDNS)], roles: { [publicDNS.address]: role } };
    return linesOf(stateOf({ ...changes, findings: [about(publicDNS, "dns.resolver", status)] }))[1].word;
  };
  assert.equal(wordFor("informational", "public_resolver"), "Hidden");
  assert.equal(wordFor("informational", "disguise"), "Cannot tell");
  assert.equal(wordFor("unknown", "unclear"), "Cannot tell");
});

test("of several problems, the first screen explains one, and no step is told twice", () => {
  const state = stateOf({
    http: [vpn4, isp6],
    exposed: [isp4, isp6],
    quic: [isp4],
    resolvers: [resolver(isp4)],
    baseline,
  });
  assert.equal(linesOf(state).filter(({ remark }) => remark).length, 1);
  assert.deepEqual(
    problemsOf(state).map(({ kind }) => kind),
    ["ipv6", "dns", "webrtc", "quic"],
  );
  const steps = remediesOf(state).flatMap((remedy) => remedy.steps);
  assert.equal(new Set(steps).size, steps.length);
});

test("of two homes, neither is named as the one that gets out", () => {
  const state = stateOf({
    http: [vpn4, isp6],
    profiles: [],
    suspects: [vpn4.address, isp6.address],
    findings: [finding("http.families", "warning", "Two networks: X, AS1 and Y, AS2.")],
  });
  assert.deepEqual(problemsOf(state), [
    { kind: "address", area: "web", sentence: "Two networks: X and Y.", shown: undefined },
  ]);
});

test("no line is green, and the only remedy is the VPN, where nothing hides the visitor", () => {
  for (const known of [baseline, undefined]) {
    const state = stateOf({ ...atHome, baseline: known, clues: [finding("headers.proxy", "consistent")] });
    assert.ok(linesOf(state).every(({ colour }) => colour !== "consistent"));
    assert.deepEqual(
      remediesOf(state).map(({ title }) => title),
      ["Connect your VPN"],
    );
  }
  assert.deepEqual(remediesOf(stateOf()), []);
});

test("a remedy names only settings that the visitor's browser has", () => {
  const steps = (kind, engine, system) => remedyFor(kind, { engine, system }).steps.join(" ");
  assert.match(steps("webrtc", "Firefox", "Windows"), /about:config/);
  assert.doesNotMatch(steps("webrtc", "Firefox", "Android"), /about:config/);
  assert.doesNotMatch(steps("webrtc", "Chromium", "Android"), /Network Limiter/);
  assert.doesNotMatch(steps("quic", "Chromium", "Linux"), /about:config|chrome:\/\/flags/);
  assert.match(steps("ipv6", "WebKit", "macOS"), /Link-Local Only/);
});

function withoutZone(changes = {}) {
  const state = stateOf({ ...changes, findings: [finding("dns.untested", "unknown"), ...(changes.findings ?? [])] });
  const paths = [4, 6].map((version) => ({ version, http: "https://site" }));
  return { ...state, page: { ...state.page, no_zone: true }, plan: changes.plan ?? { paths } };
}

for (const [name, changes, word] of [
  ["a sound tunnel", {}, "Address hidden"],
  ["an unlisted network that is not the remembered one", { profiles: [], baseline }, "Address probably hidden"],
  ["an address that is on no list", { profiles: [] }, "Cannot tell"],
  ["a home connection", atHome, "Possibly exposed"],
  ["a leak", { exposed: [isp4, vpn6], baseline }, "Exposed"],
  ["QUIC got no answer", noQUIC, "Not fully tested"],
  ["IPv6 is blocked", { http: [vpn4], reachable: [6] }, "Address hidden"],
  [
    "IPv6 has no host of its own",
    { http: [vpn4], reachable: [6], plan: { paths: [{ version: 4, http: "https://site" }, { version: 6 }] } },
    "Not fully tested",
  ],
]) {
  test(`the answer of a site without a zone: ${name}`, () => {
    const state = withoutZone(changes);
    assert.equal(answerOf(state).word, word);
    assert.equal(linesOf(state).find(({ name }) => name === "DNS").word, "Not tested");
  });
}
