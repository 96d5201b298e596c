import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { canonical, fixed, littleEndian, sha256 } from "./hash";
import { measureDevice, surfaceNames } from "./measure";
import { checkTiles, paintTiles, tileSize } from "./pixels";
import { measureSurface, Unavailable } from "./surface";

test("SHA-256 agrees with Node's at every padding length, and on a whole canvas", () => {
  for (const length of [...Array(130).keys(), 320 * 160 * 4]) {
    const bytes = Uint8Array.from({ length }, (_, i) => i * 131 + length);
    assert.equal(sha256(bytes), createHash("sha256").update(bytes).digest("hex"), `${length} bytes`);
  }
});

test("the hashed forms", () => {
  const json = new TextDecoder().decode(canonical({ b: [2, 1, { z: null, y: "é" }], a: { d: 1, c: 2 } }));
  assert.equal(json, '{"a":{"c":2,"d":1},"b":[2,1,{"y":"é","z":null}]}');
  assert.deepEqual([1.5, -1e-9, -0.25].map(fixed), ["1.500000", "0.000000", "-0.250000"]);
  assert.deepEqual([...littleEndian(Float32Array.of(1, -2))], [0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0]);
});

test("one changed bit in the control picture is seen", () => {
  const rgba = new Uint8Array(96 * 32 * 4);
  paintTiles(96, 32, (x, y, colour) => {
    for (let i = 0; i < tileSize ** 2; i++) {
      rgba.set([...colour, 255], ((y + Math.floor(i / tileSize)) * 96 + x + (i % tileSize)) * 4);
    }
  });
  assert.equal(checkTiles(96, 32, rgba), undefined);
  rgba[rgba.length - 2] ^= 1;
  assert.match(checkTiles(96, 32, rgba), /^1 of 3072 pixels/);
  assert.match(checkTiles(96, 32, []), /^3072 of 3072 pixels/);
});

let reads = 0;
const input = Uint8Array.of(1);
const throws = (error) => () => {
  throw error;
};

for (const [name, read, status, reason] of [
  ["the same twice", () => ({ input }), "stable", /^$/],
  ["noise in each reading", () => ({ input: Uint8Array.of(reads++), altered: "x" }), "unstable", /differ/],
  ["fixed noise", async () => ({ input, altered: "3 pixels" }), "restricted", /3 pixels/],
  ["a refusal", throws(new DOMException("no", "SecurityError")), "restricted", /refused/],
  ["no such API", throws(new Unavailable("None here.")), "unavailable", /^None here\.$/],
  ["a broken API", () => Promise.reject(new TypeError("oops")), "unavailable", /oops/],
  ["a throw of nothing", throws(null), "unavailable", /failed/],
  ["no answer", () => new Promise(() => {}), "unavailable", /in time/],
]) {
  test(`${name} is ${status}`, async () => {
    const surface = await measureSurface("Canvas", read, 1);
    assert.equal(surface.status, status);
    assert.match(surface.reason ?? "", reason);
  });
}

test("with no browser API at all, every surface is unavailable", async () => {
  const counts = [];
  const device = await measureDevice(({ surfaces }) => counts.push(surfaces.length));
  assert.deepEqual(counts, [1, 2, 3, 4, 5, 6, 7]);
  assert.deepEqual(
    device.surfaces.map(({ name, status, hash }) => [name, status, hash]),
    surfaceNames.map((name) => [name, "unavailable", undefined]),
  );
});
