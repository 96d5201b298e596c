import assert from "node:assert/strict";
import { test } from "node:test";
import { judgeRoundTrip, scoreIPv6 } from "./reach";
import { stateOf } from "./states.fixture";

test("the IPv6 score", () => {
  const over = (version) => version && { ip: { version } };
  const score = (answered, chosen) =>
    scoreIPv6(stateOf({ connections: answered.map(over), dualStack: over(chosen) })).points;
  assert.deepEqual([score([4, 6], 6), score([4, 6], 4), score([4], 4), score([6], 6), score([])], [10, 7, 3, 8, 0]);
  assert.equal(
    scoreIPv6(stateOf({ plan: { dual_stack: "https://leak.example", paths: [{ version: 4 }] } })),
    undefined,
  );
});

test("a round trip suggests a proxy only when the page's is much longer", () => {
  const fires = ([tcp, page]) => judgeRoundTrip(tcp, page).length > 0;
  assert.ok(fires([5, 120]));
  assert.deepEqual(
    [
      [0.2, 12],
      [200, 290],
      [undefined, 120],
      [5, undefined],
    ].filter(fires),
    [],
  );
});
