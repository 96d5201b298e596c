import assert from "node:assert/strict";
import { test } from "node:test";
import { judgeTimeZone } from "./timezone";

const [winter, summer] = [new Date("2026-01-15T12:00Z"), new Date("2026-07-15T12:00Z")];
const at = (zone, more = {}) => ({ status: "known", city: "A city", time_zone: zone, ...more });
const us = { country_time_zones: ["America/New_York", "America/Chicago", "America/Phoenix", "America/Indianapolis"] };
const estimated = { ...us, time_zone_estimated: true };
const amsterdam = at("Europe/Amsterdam");

for (const [zone, places, want, instant = winter] of [
  ["Europe/Amsterdam", [amsterdam], "consistent"],
  ["Asia/Calcutta", [at("Asia/Kolkata")], "consistent"],
  ["Europe/Kyiv", [at("Europe/Kiev")], "consistent"],
  ["Asia/Saigon", [at("Asia/Ho_Chi_Minh")], "consistent"],
  ["US/Pacific", [at("America/Los_Angeles")], "consistent"],
  ["Europe/Berlin", [amsterdam], "compatible"],
  ["Etc/GMT-1", [amsterdam], "compatible"],
  ["Africa/Lagos", [amsterdam], "compatible"],
  ["Africa/Lagos", [amsterdam], "mismatch", summer],
  ["Asia/Tokyo", [amsterdam], "mismatch"],
  ["Asia/Kathmandu", [at("Asia/Kolkata")], "mismatch"],
  ["America/Phoenix", [at("America/Chicago", estimated)], "compatible"],
  ["America/Phoenix", [at("America/Chicago", { ...us, city: undefined })], "compatible"],
  ["America/Phoenix", [at(undefined, us)], "compatible"],
  ["America/Indiana/Indianapolis", [at("America/Chicago", estimated)], "compatible"],
  ["America/Phoenix", [at("America/Chicago", us)], "informational"],
  ["America/Phoenix", [at("America/Chicago", { city: undefined })], "unknown"],
  ["Europe/Paris", [at("America/Chicago", estimated)], "mismatch"],
  ["Europe/Paris", [at(undefined, us)], "mismatch"],
  ["UTC", [amsterdam], "informational"],
  ["Etc/GMT", [amsterdam], "informational"],
  ["UTC", [at("Europe/London")], "informational"],
  ["Atlantic/Reykjavik", [amsterdam], "informational"],
  ["Atlantic/Reykjavik", [at("Atlantic/Reykjavik")], "consistent"],
  ["Europe/Amsterdam", [at("Asia/Tokyo"), amsterdam], "informational"],
  ["Europe/Amsterdam", [{ status: "unknown" }, amsterdam], "consistent"],
  ["Europe/Amsterdam", [{ status: "unknown" }], "unknown"],
  ["Europe/Amsterdam", [at(undefined)], "unknown"],
  ["Europe/Amsterdam", [at("Mars/Olympus")], "unknown"],
  ["Europe/Amsterdam", [], "unknown"],
  ["Europe/Amsterdam", [amsterdam], "unknown", new Date(Number.NaN)],
  ["Etc/Unknown", [amsterdam], "unknown"],
  [undefined, [amsterdam], "unknown"],
]) {
  test(`${zone} at ${places.map((place) => place.time_zone)} is ${want}`, () => {
    const addresses = places.map((location, i) => ({ address: `198.51.100.${i}`, location }));
    const finding = judgeTimeZone(zone, instant, addresses);
    assert.equal(finding.status, want);
    assert.doesNotMatch(JSON.stringify(finding), /undefined/);
  });
}

test("the compared values give each offset, and say what is estimated", () => {
  const addresses = [{ address: "198.51.100.7", location: at("America/Chicago", estimated) }];
  assert.deepEqual(
    judgeTimeZone("Asia/Kolkata", summer, addresses).compared.map(({ value }) => value),
    ["Asia/Kolkata (UTC+05:30)", "America/Chicago (UTC-05:00), estimated", "2026-07-15T12:00:00.000Z"],
  );
});
