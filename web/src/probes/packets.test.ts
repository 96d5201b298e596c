import assert from "node:assert/strict";
import { test } from "node:test";
import { probeLargePackets } from "./packets";

const plan = { paths: [{ version: 6, http: "https://ipv6.leak.example/api" }] };
const overIPv6 = { plan, connections: [{ ip: { version: 6 } }] };
const answer = async () => new Response("");
const hang = () => Promise.reject(new DOMException("", "TimeoutError"));
const fail = () => Promise.reject(new TypeError());

/** Each request ends in the next of the given ways, and all of them must be used. */
async function resultOf(t, state, ...ends) {
  t.mock.method(globalThis, "fetch", () => ends.shift()());
  const result = await probeLargePackets(state);
  assert.equal(ends.length, 0);
  return result;
}

test("one request that hangs is no black hole", async (t) => {
  assert.equal(await resultOf(t, overIPv6, hang, answer, answer, answer), "pass");
});

test("a connection that has gone, or that refuses, is no black hole", async (t) => {
  assert.equal(await resultOf(t, overIPv6, answer, hang, hang, hang), "untested");
  assert.equal(await resultOf(t, overIPv6, fail, fail), "untested");
  assert.equal(await resultOf(t, overIPv6, answer, answer, hang, fail), "untested");
});

test("a large request that hangs twice names its direction", async (t) => {
  assert.equal(await resultOf(t, overIPv6, answer, hang, hang, answer), "lost-sending");
  assert.equal(await resultOf(t, overIPv6, answer, answer, hang, hang, answer), "lost-receiving");
});

test("a handshake that hangs is a probable loss, if small packets get through", async (t) => {
  const onlySTUN = { plan, connections: [], report: { stun: [{ version: 6 }] } };
  assert.equal(await resultOf(t, onlySTUN, hang, answer), "probably-lost");
  assert.equal(await resultOf(t, onlySTUN, fail, hang, answer), "probably-lost");
});

test("without a sign of IPv6 nothing is sent", async (t) => {
  assert.equal(await resultOf(t, { plan, connections: [] }), "untested");
  assert.equal(globalThis.fetch.mock.callCount(), 0);
});
