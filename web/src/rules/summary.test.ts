import assert from "node:assert/strict";
import { test } from "node:test";
import { initialState } from "../state";
import { readCandidate } from "./candidate";
import { summarise } from "./summary";

const endpoint = (address, scope = "public") => ({ address, version: address.includes(":") ? 6 : 4, scope });
const [v4, v6] = [endpoint("198.51.100.7"), endpoint("2001:db8::7")];
const finding = (rule, status) => ({ rule, status, summary: "", compared: [], limit: "" });

/** A finished dual-stack visit in which everything agrees, with changes. */
function visit({ page = v4, http = [v4, v6], findings = [], ...changes } = {}) {
  return summarise({
    ...initialState({ connection: { ip: page }, local: false, treat_as_public: [] }),
    plan: { paths: [{ version: 4 }, { version: 6 }] },
    report: { http, stun: [], findings: [finding("quic.address", "consistent"), ...findings] },
    candidates: [readCandidate({ candidate: "candidate:1 1 udp 1 198.51.100.7 1 typ srflx" })],
    exposed: http,
    running: [],
    ...changes,
  });
}

for (const [name, changes, tone] of [
  ["everything agrees", {}, "consistent"],
  ["a third-party resolver", { findings: [finding("dns.resolver", "informational")] }, "informational"],
  ["one unknown", { findings: [finding("dns.resolver", "unknown")] }, "unknown"],
  ["no candidates", { candidates: [], exposed: [] }, "unknown"],
  [
    "a warning outweighs an unknown",
    { findings: [finding("dns.resolver", "unknown"), finding("quic.address", "warning")] },
    "warning",
  ],
  ["nothing wrong yet", { running: ["dns"] }, "running"],
  ["a warning does not wait", { running: ["dns"], findings: [finding("quic.address", "warning")] }, "warning"],
  ["but waits for both web addresses", { running: ["web"], findings: [finding("quic.address", "warning")] }, "running"],
  ["a stale report", { failure: "The server could not be reached." }, "unknown"],
  ["no report", { report: undefined }, "unknown"],
  ["the visitor has no IPv6", { http: [v4] }, "consistent"],
  ["the server has no IPv6", { http: [v4], plan: { paths: [{ version: 4 }] } }, "unknown"],
  ["the page came another way", { page: endpoint("203.0.113.7") }, "warning"],
  [
    "loopback",
    { page: endpoint("127.0.0.1", "loopback"), http: [endpoint("127.0.0.1", "loopback")], exposed: [] },
    "unknown",
  ],
]) {
  test(name, () => assert.equal(visit(changes).tone, tone));
}
