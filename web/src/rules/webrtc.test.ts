import assert from "node:assert/strict";
import { test } from "node:test";
import { classify, readCandidate } from "./candidate";
import { judgeWebRTC, publicAddresses } from "./webrtc";

const treated = ["198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15", "2001:db8::/32"];
const [vpn4, vpn6, isp4, isp6] = ["198.51.100.7", "2001:db8:1::7", "203.0.113.7", "2001:db8:2::7"];
const mdns = "6f9c1e0a-7d1b-4c55-9a3e-0c2f5b8d4e71.local";

function source(address) {
  const asn = (/^(198\.51|2001:db8:1:)/.test(address) && 64500) || (/^(203|2001:db8:2:)/.test(address) && 64501);
  return { address, version: address.includes(":") ? 6 : 4, network: asn ? { status: "known", asn } : undefined };
}

const line = (type, address, rest = "") => `candidate:1 1 udp 1 ${address} 6000 typ ${type} ${rest}`;

function judge(web, lines, stun = []) {
  const candidates = lines.map((candidate) => readCandidate({ candidate }));
  const exposed = publicAddresses(candidates, treated).map(({ address }) => source(address));
  return judgeWebRTC({ candidates, exposed, web: web.map(source), stun: stun.map(source) });
}

// Each row: a name, the web addresses, the candidates, the statuses, and words of the first finding.
for (const [name, web, lines, statuses, words = ""] of [
  ["both families equal", [vpn4, vpn6], [line("srflx", vpn4), line("srflx", vpn6)], "consistent consistent"],
  [
    "each family is compared with its own",
    [vpn4, isp6],
    [line("srflx", vpn4), line("srflx", isp6)],
    "consistent consistent",
  ],
  [
    "the other family's operator is no excuse",
    [vpn4, isp6],
    [line("srflx", isp4), line("srflx", isp6)],
    "warning consistent",
  ],
  ["another network", [vpn4], [line("srflx", vpn4), line("srflx", isp4)], "consistent warning"],
  ["another address, no operator data", ["198.18.0.1"], [line("srflx", "198.18.0.2")], "warning", "198.18.0.2"],
  ["a NAT pool", [vpn4], [line("srflx", "198.51.100.8")], "informational", "198.51.100.8"],
  ["a privacy address, no operator data", ["2001:db8:9::1"], [line("srflx", "2001:db8:9::2")], "compatible"],
  ["a relay's related address", [vpn4], [line("relay", "198.18.0.1", `raddr ${isp4} rport 9`)], "warning", isp4],
  ["a srflx's related address", [vpn4], [line("srflx", vpn4, `raddr ${isp4} rport 9`)], "consistent warning"],
  ["a relay's own address", [vpn4], [line("srflx", vpn4), line("relay", isp4, "raddr 0.0.0.0 rport 0")], "consistent"],
  ["only a relay", [vpn4], [line("relay", vpn4)], "unknown"],
  [
    "local hosts beside a match",
    [vpn4],
    [...["100.64.0.1", "192.0.0.4", "fd00::1", mdns].map((a) => line("host", a)), line("srflx", vpn4)],
    "consistent",
  ],
  ["only local hosts", [vpn4], [line("host", "10.0.0.2"), line("host", mdns)], "unknown", "no public address"],
  [
    "an address from a MAC",
    ["2001:db8:1:2::a1"],
    [line("host", "2001:db8:1:2:211:22ff:fe33:4455")],
    "compatible informational",
    "same network",
  ],
  ["a public IPv6 host that matches", [vpn6], [line("host", "2001:DB8:1:0::7")], "consistent"],
  ["a public IPv6 host that does not", [vpn6], [line("host", isp6)], "warning", isp6],
  [
    "a family that web requests lack, elsewhere",
    [vpn4],
    [line("srflx", vpn4), line("host", isp6)],
    "consistent warning",
  ],
  [
    "a family that web requests lack, no data",
    [vpn4],
    [line("srflx", vpn4), line("host", "2001:db8:9::1")],
    "consistent unknown",
  ],
  ["a family that WebRTC lacks", [vpn4, vpn6], [line("srflx", vpn4)], "consistent unknown"],
  ["IPv4 inside Teredo", [vpn4], [line("host", "2001:0:4136:e378:8000:63bf:34ff:8ef8")], "warning", isp4],
  ["IPv4 inside 6to4", [vpn4], [line("host", "2002:cb00:7107::1")], "warning", isp4],
  ["no public web address", [], [line("host", vpn6)], "unknown"],
  ["no candidates", [vpn4], [], "unknown", "no answer"],
]) {
  test(name, () => {
    const findings = judge(web, lines);
    assert.equal(findings.map(({ status }) => status).join(" "), statuses);
    assert.ok(findings[0].summary.includes(words), findings[0].summary);
  });
}

test("what only the STUN server saw can warn and cannot pass", () => {
  const statuses = (stun) => judge([vpn4], [line("host", mdns)], [stun]).map(({ status }) => status);
  assert.deepEqual(statuses(isp4), ["warning", "unknown"]);
  assert.deepEqual(statuses(vpn4), ["unknown"]);
});

test("classes", () => {
  assert.deepEqual(
    ["100.64.0.1", "192.0.0.4", "fd00::1", mdns, "turn.example", vpn4].map((address) => classify(address, treated)),
    ["local", "local", "local", "obfuscated", "hostname", "public"],
  );
});

test("the raw line fills in for missing fields, and an unspecified related address is ignored", () => {
  const raw = "candidate:1 1 udp 1 2001:db8::1 6000 typ srflx raddr 0.0.0.0 rport 0";
  const { address, port, protocol, type, relatedAddress, relatedPort } = readCandidate({
    candidate: raw,
    address: null,
  });
  assert.deepEqual(
    [address, port, protocol, type, relatedAddress, relatedPort],
    ["2001:db8::1", 6000, "udp", "srflx", undefined, undefined],
  );

  const tcp = readCandidate({
    candidate: "a=candidate:2 1 TCP 1 10.0.0.2 9 typ prflx raddr 10.0.0.3 rport 7 tcptype active",
  });
  assert.deepEqual(
    [tcp.protocol, tcp.type, tcp.relatedAddress, tcp.relatedPort, tcp.tcpType],
    ["tcp", "prflx", "10.0.0.3", 7, "active"],
  );
  assert.equal(readCandidate({ candidate: "nonsense" }).type, "unknown");
});

test("structured fields come first", () => {
  const candidate = readCandidate({
    candidate: line("host", "10.0.0.2"),
    type: "srflx",
    address: "[2001:db8::1]",
    port: 1,
  });
  assert.deepEqual([candidate.type, candidate.address, candidate.port], ["srflx", "2001:db8::1", 1]);
});
