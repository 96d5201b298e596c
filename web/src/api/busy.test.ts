import assert from "node:assert/strict";
import { test } from "node:test";
import { Refusal, retryWhileBusy } from "./busy";

const busy = new Refusal("Busy.", undefined, 503, true);
const storeIsDown = new Refusal("No store.", undefined, 503);
const silence = new TypeError("Failed to fetch");

for (const [name, outcomes, want, waits] of [
  ["an answer ends the waiting", [busy, busy, "answer"], "answer", 2],
  ["a server that stays busy is given up", [busy, busy, busy], busy, 2],
  ["another refusal is not repeated", [storeIsDown], storeIsDown, 0],
  ["nor is silence", [silence], silence, 0],
  ["silence after a refusal is no blocked path", [busy, silence, silence], busy, 2],
]) {
  test(name, async (t) => {
    t.mock.method(globalThis, "setTimeout", (wake) => wake());
    const left = [...outcomes];
    const request = async () => {
      const outcome = left.shift();
      if (outcome instanceof Error) throw outcome;
      return outcome;
    };
    const waiting = t.mock.fn();
    const got = await retryWhileBusy(3, request, waiting).catch((error) => error);
    assert.equal(got, want);
    assert.deepEqual([waiting.mock.callCount(), left], [waits, []]);
  });
}
