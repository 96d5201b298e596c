import assert from "node:assert/strict";
import { test } from "node:test";
import { makeBaseline } from "./baseline";
import { decideOnRemembering, guideStep } from "./remember";
import { finding, isp4, isp6, looking, stateOf, vpn4, vpn6 } from "./states.fixture";

const atHome = { page: isp4, http: [isp4, isp6], profiles: looking("home_or_mobile", isp4, isp6) };

for (const [name, changes, confirmed, want] of [
  ["a home", atHome, [], "baseline"],
  ["a VPN", {}, [], "doubt"],
  ["two ways out", { ...atHome, findings: [finding("quic.address", "warning")] }, [], "doubt"],
  ["a VPN's network that the visitor calls their own", {}, [vpn4, vpn6], "baseline"],
  ["a VPN that came on after another network was confirmed", {}, [isp4, isp6], "doubt"],
  ["a test that did not finish", { ...atHome, failure: "The server could not be reached." }, [isp4], "failure"],
]) {
  test(`remembering ${name}`, () => {
    assert.deepEqual(Object.keys(decideOnRemembering(stateOf(changes), confirmed, new Date())), [want]);
  });
}

const baseline = makeBaseline([isp4, isp6], [], new Date());

for (const [name, changes, want] of [
  ["behind a VPN", {}, 1],
  ["at home with two ways out", { ...atHome, findings: [finding("quic.address", "warning")] }, 1],
  ["at home", atHome, 2],
  ["at home, remembered", { ...atHome, baseline }, 3],
  ["behind a VPN, with home remembered", { baseline }, undefined],
  ["with a baseline that cannot be read", { ...atHome, baseline: "unreadable" }, undefined],
]) {
  test(`the guide's step ${name}`, () => assert.equal(guideStep(stateOf(changes)), want));
}
