import assert from "node:assert/strict";
import { test } from "node:test";
import { findingsOf } from "./findings";
import { finding, isp6, stateOf, vpn4 } from "./states.fixture";

test("what is said of one address only names its family", () => {
  const said = (...summaries) => {
    const profiles = summaries.map((summary, i) => ({
      version: [4, 6][i],
      findings: [finding("intel.relations", "consistent", summary)],
    }));
    return findingsOf(stateOf({ profiles }))
      .filter(({ rule }) => rule === "intel.relations")
      .map(({ summary }) => summary);
  };
  assert.deepEqual(said("A."), ["A."]);
  assert.deepEqual(said("A.", "A."), ["A."]);
  assert.deepEqual(said("A.", "B."), ["IPv4: A.", "IPv6: B."]);
});

test("WebRTC that agrees with a suspect address is no pass", () => {
  const statuses = (suspects) =>
    findingsOf(stateOf({ http: [vpn4, isp6], suspects }))
      .filter(({ rule }) => rule === "webrtc.address")
      .map(({ status }) => status);
  assert.deepEqual(statuses([isp6.address]), ["warning", "consistent"]);
  assert.deepEqual(statuses([]), ["consistent", "consistent"]);
});
