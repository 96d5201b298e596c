import assert from "node:assert/strict";
import { test } from "node:test";
import { askWorker } from "./worker";

for (const [name, act, want] of [
  ["answers", (worker) => worker.onmessage({ data: { cores: 4 } }), { cores: 4 }],
  ["fails to load", (worker) => worker.onerror(new Event("error")), undefined],
  ["stays silent", () => undefined, undefined],
]) {
  test(`a worker that ${name} is ended`, async () => {
    let ended = 0;
    globalThis.Worker = class {
      constructor() {
        queueMicrotask(() => act(this));
      }
      terminate() {
        ended++;
      }
    };
    assert.deepEqual(await askWorker()(10), want);
    assert.equal(ended, 1);
  });
}

test("a browser without workers gives no answer", async () => {
  globalThis.Worker = undefined;
  assert.equal(await askWorker()(10), undefined);
});
