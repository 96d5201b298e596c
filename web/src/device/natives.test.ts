import assert from "node:assert/strict";
import { test } from "node:test";
import { readNatives } from "./natives";

const real = Date.prototype.getTimezoneOffset;
const withOffset = (getTimezoneOffset) => ({ Date: { prototype: { getTimezoneOffset } } });

test("the engine's own functions are not replaced, and missing ones are not counted", () => {
  assert.deepEqual(readNatives({ Date, Intl, Function }), { examined: 3, replaced: [] });
});

for (const [name, replacement] of Object.entries({
  "a wrapper": () => 0,
  "a proxy": new Proxy(real, {}),
  "a bound function": real.bind(new Date()),
  "another native function": Date.prototype.getDay,
  "a wrapper with a toString of its own": Object.assign(() => 0, { toString: () => real.toString() }),
  "a plain value": 0,
})) {
  test(`${name} is noticed`, () => {
    assert.deepEqual(readNatives(withOffset(replacement)).replaced, ["Date.prototype.getTimezoneOffset"]);
  });
}

test("a getter is found on a prototype, and is not called", () => {
  const navigator = Object.create(Object.defineProperty({}, "platform", { get: test.mock.fn() }));
  assert.deepEqual(readNatives({ navigator }), { examined: 1, replaced: ["navigator.platform"] });
  assert.equal(Object.getOwnPropertyDescriptor(Object.getPrototypeOf(navigator), "platform").get.mock.callCount(), 0);
});
