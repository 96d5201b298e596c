import assert from "node:assert/strict";
import { test } from "node:test";
import { habitsOf } from "./habits";

function answers(fields, others = [], truncated = false) {
  const resolver = { transports: ["udp"], edns: true, ...fields };
  const [, size, minimises, mixes] = habitsOf(resolver, { resolvers: [resolver, ...others], truncated });
  return { size: size[1], minimises: minimises[1], mixes: mixes[1] };
}

test("what no query showed is not a no", () => {
  assert.deepEqual(answers({}), { size: "Could not tell", minimises: "Could not tell", mixes: "Could not tell" });
});

test("a whole name is a no only if no other address can have sent the shortened ones", () => {
  assert.match(answers({ whole_name: true }, [{}]).minimises, /^No/);
  assert.equal(answers({ whole_name: true }, [{ shortened_name: true }]).minimises, "Could not tell");
  assert.equal(answers({ whole_name: true }, [], true).minimises, "Could not tell");
  assert.equal(answers({ whole_name: true, shortened_name: true }).minimises, "Yes");
});

test("a resolver may mix case only at times, or lack EDNS", () => {
  assert.equal(answers({ mixed_case: true, lower_case: true }).mixes, "For some questions");
  assert.match(answers({ edns: false }).size, /^512 bytes/);
});
