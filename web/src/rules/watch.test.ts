import assert from "node:assert/strict";
import { test } from "node:test";
import { dnsSilences, familyOutages, noteRound, noteSubnet, outages } from "../watch/record";
import { makeBaseline } from "./baseline";
import { from, isp4, isp6, vpn4, vpn6 } from "./states.fixture";
import { judgeWatch, showsLeak } from "./watch";
import { baseline, examples, ispResolver, watched } from "./watch.fixture";

function judged(record, known) {
  const { status, findings } = judgeWatch(record, known, examples);
  return [status, ...findings.filter(({ rule }) => rule !== "watch.silent").map((f) => `${f.rule} ${f.status}`)];
}

test("a steady tunnel raises nothing, and earns nothing", () => {
  const steady = watched(
    ...[vpn4, vpn6].flatMap((s) => [
      ["https", s],
      ["webrtc", s],
    ]),
    ["dns", vpn4],
  );
  for (const known of [undefined, baseline]) {
    const { status, findings } = judgeWatch(steady, known, examples);
    assert.deepEqual([status, findings], ["unknown", []]);
  }
  assert.deepEqual(outages(steady), []);
});

test("one probe from home is a leak against a baseline, and a warning without", () => {
  for (const lane of ["https", "webrtc"]) {
    const record = watched(["https", vpn4], ["webrtc", vpn4], [lane, isp4, 12, 12]);
    assert.deepEqual(judged(record), ["warning", "watch.networks warning"]);
    const { status, findings, alarms } = judgeWatch(record, baseline, examples);
    assert.equal(status, "leak");
    assert.match(findings[0].summary, /^(HTTPS|WebRTC) shows your own address: 203\.0\.113\.7 .* First at 0:12\.$/);
    assert.deepEqual(
      [...alarms].map(([track, alarm]) => [track.lane, track.name, alarm]),
      [[lane, isp4.address, "leak"]],
    );
  }
});

test("with DNS dead only WebRTC gets out, and no operator can be looked up", () => {
  const record = watched(["https", vpn4, 0, 10], ["webrtc", { address: isp4.address, version: 4 }, 11]);
  assert.deepEqual(judged(record, baseline), ["leak", "webrtc.baseline leak", "watch.outage informational"]);
  assert.deepEqual(judged(record), ["warning", "watch.networks warning", "watch.outage informational"]);
});

test("IPv6 beside the tunnel counts from the start", () => {
  const record = watched(["https", isp6], ["https", vpn4]);
  assert.deepEqual(judged(record, baseline), ["leak", "http.baseline leak"]);
  assert.deepEqual(judged(record), ["warning", "watch.networks warning"]);
});

test("what showed before the VPN came up is no leak, and what shows after it is", () => {
  const connecting = [
    ["https", isp4, 0, 6],
    ["dns", ispResolver, 0, 6],
    ["https", vpn4, 5, 20],
  ];
  const connected = watched(...connecting, ["https", vpn4, 20], ["dns", vpn4, 5]);
  assert.deepEqual(judged(connected, baseline), ["informational", "watch.before informational"]);
  const { findings } = judgeWatch(watched(...connecting, ["https", isp4, 21]), baseline, examples);
  assert.match(`${findings[0].status} ${findings[0].summary}`, /^leak .*First at 0:21/);
  assert.deepEqual(judged(watched(["https", isp4]), baseline), ["warning", "watch.unprotected warning"]);
});

test("privacy addresses and a VPN's other exits are no leak", () => {
  const after = (source) => watched(["https", vpn4], ["https", vpn6], ["https", source, 10]);
  const elsewhere = from("198.18.0.9", 64502);
  for (const known of [undefined, baseline]) {
    assert.deepEqual(judged(after(from("2001:db8:1::abcd", 64500)), known), ["unknown"]);
    const note = ["informational", "watch.other_exit informational"];
    assert.deepEqual(judged(after(from("198.51.100.8", 64500)), known), note);
    assert.deepEqual(judged({ ...after(elsewhere), disguises: [vpn4.address, elsewhere.address] }, known), note);
    assert.deepEqual(judged({ ...after(elsewhere), disguises: [vpn4.address] }, known), [
      "warning",
      "watch.networks warning",
    ]);
  }
});

test("without operator data a change warns, and dual stack does not", () => {
  const [a, b, c] = [from(vpn4.address), from(vpn6.address), from(isp4.address)];
  assert.deepEqual(judged(watched(["https", a], ["https", b])), ["unknown", "watch.families unknown"]);
  assert.deepEqual(judged(watched(["https", a, 0, 9], ["https", c, 9])), ["warning", "watch.networks warning"]);
  assert.equal(judged(watched(["https", a, 0, 9], ["https", c, 9]), makeBaseline([c], [], new Date()))[0], "leak");
});

test("a late resolver of unknown role is a leak only against a baseline", () => {
  const record = watched(["https", vpn4], ["dns", vpn4], ["dns", ispResolver, 15, 16]);
  assert.deepEqual(judged(record), ["informational", "watch.resolver informational"]);
  const { status, alarms } = judgeWatch(record, baseline, examples);
  assert.deepEqual([status, [...alarms.keys()].map(({ name }) => name)], ["leak", ["AS64501"]]);
});

test("silence is unknown", () => {
  const { status, headline, findings } = judgeWatch(watched(), baseline, examples);
  assert.deepEqual([status, headline], ["unknown", "Not tested: no public address was seen"]);
  assert.match(findings[0].summary, /HTTPS over IPv4, .* and DNS/);
});

test("an outage of the whole connection needs both families down, and a pause is none", () => {
  assert.deepEqual(outages(watched(["https", vpn4, 0, 5], ["https", vpn6, 0, 8], ["https", vpn4, 14, 25])), [
    [8000, 14_000],
    [25_000, 30_000],
  ]);
  assert.deepEqual(outages(watched(["https", vpn4, 3])), []);
  const slept = watched(["https", vpn4]);
  noteRound(slept, 90_000);
  assert.deepEqual([outages(slept), slept.pauses, slept.longestPause], [[], [[30_000, 90_000]], 60_000]);
});

test("a store that was down leaves the watch incomplete, and hides no leak", () => {
  const outage = watched(["https", vpn4, 0, 10], ["https", vpn4, 20, 30]);
  assert.deepEqual(judged(outage, baseline), ["informational", "watch.outage informational"]);
  assert.deepEqual(judged({ ...outage, unrecorded: 12_000 }, baseline).slice(0, 2), [
    "unknown",
    "watch.unrecorded unknown",
  ]);
  const leaky = watched(["https", vpn4], ["https", isp4, 10, 12]);
  assert.equal(judged({ ...leaky, unrecorded: 12_000 }, baseline)[0], "leak");
});

const headlineOf = (record, known) => judgeWatch(record, known, examples).headline;

test("one family down is an outage of that family, and the page says that it was blind", () => {
  const record = watched(["https", vpn6], ["https", vpn4, 0, 8], ["https", vpn4, 24]);
  assert.deepEqual([familyOutages(record, 4), familyOutages(record, 6)], [[[8000, 24_000]], []]);
  const { status, headline, findings } = judgeWatch(record, baseline, examples);
  assert.deepEqual(
    [status, headline],
    ["unknown", "Not tested in full: IPv4, one of the two kinds of address, got no answer"],
  );
  assert.match(findings[0].summary, /over IPv4 was answered from 0:08 to 0:24/);
});

test("a family that stays down after an outage is blind, and one that comes back with the other is not", () => {
  const backAt = (second) =>
    watched(["https", vpn4, 0, 5], ["https", vpn6, 0, 5], ["https", vpn6, 12], ["https", vpn4, second]);
  assert.match(headlineOf(backAt(26), baseline), /^Not tested in full: IPv4/);
  assert.deepEqual(judged(backAt(13), baseline), ["informational", "watch.outage informational"]);
});

test("DNS or WebRTC that falls silent, an unread account and a pause are all blind stretches", () => {
  const web = [
    ["https", vpn4],
    ["https", vpn6],
  ];
  const noDNS = watched(...web, ["dns", vpn4, 0, 10], ["dns", vpn4, 20]);
  assert.deepEqual(dnsSilences(noDNS), [[10_000, 20_000]]);
  assert.match(headlineOf(noDNS), /^Not tested in full: site look-ups/);
  assert.match(headlineOf(watched(...web, ["webrtc", vpn4, 0, 10])), /^Not tested in full: .* video-call/);
  assert.match(headlineOf({ ...watched(...web), read: [[0, 20_000]] }), /^Not tested in full: site look-ups/);
  const slept = watched(...web);
  noteRound(slept, 90_000);
  assert.match(headlineOf(slept), /^Not tested in full: the page was paused/);
});

test("without a baseline, the return to the first address is the alarm, and connecting is not", () => {
  const connecting = [
    ["https", isp4, 0, 5],
    ["https", vpn4, 5, 20],
  ];
  const listed = (record) => ({ ...record, disguises: [vpn4.address] });
  const leaked = watched(...connecting, ["https", isp4, 21]);
  const { status, findings, alarms } = judgeWatch(listed(leaked), undefined, examples);
  assert.deepEqual([status, [...alarms.keys()].map(({ name }) => name)], ["warning", [isp4.address]]);
  assert.match(findings[0].summary, /^At 0:21 HTTPS came back to 203\.0\.113\.7/);
  const held = listed(watched(...connecting, ["https", vpn4, 20]));
  assert.deepEqual(judged(held), ["informational", "watch.before informational"]);

  // Where the data does not say which is the VPN, both readings are given.
  const [unlisted] = judgeWatch(leaked, undefined, examples).findings;
  assert.match(unlisted.summary, /^At 0:21 HTTPS came back to 203\.0\.113\.7.* is your own, the return is a leak/);
});

test("without a baseline, IPv6 that stays behind when the VPN connects is an alarm", () => {
  const record = { ...watched(["https", isp4, 0, 5], ["https", isp6], ["https", vpn4, 5]), disguises: [vpn4.address] };
  const { status, findings } = judgeWatch(record, undefined, examples);
  assert.match(`${status} ${findings[0].summary}`, /^warning At 0:07 HTTPS still came out at 2001:db8:2::7/);
});

test("the remembered network alone is not protected, with what to do", () => {
  const record = watched(["https", isp4], ["https", isp6], ["webrtc", isp4], ["dns", ispResolver]);
  const verdict = judgeWatch(record, baseline, examples);
  assert.match(
    `${verdict.status} ${verdict.headline} ${verdict.advice}`,
    /^warning Exposed: sites see your own address Connect your VPN/,
  );
  assert.equal(showsLeak(verdict), false);
  // IPv6 from a tunnel broker, which the baseline never saw, hides nothing.
  const broker = watched(["https", isp4], ["https", from("2001:db8:9::1", 64509)]);
  assert.match(headlineOf(broker, makeBaseline([isp4], [], new Date())), /^Exposed: sites see/);
});

test("a family that never answers is untested, unless others reach the server by it", () => {
  const blocked = watched(["https", vpn4, 0, 10], ["https", vpn4, 20]);
  assert.deepEqual(judged(blocked, baseline), ["informational", "watch.outage informational"]);
  const { status, headline, findings } = judgeWatch({ ...blocked, reachable: [4] }, baseline, examples);
  assert.deepEqual(
    [status, headline],
    ["unknown", "Not tested in full: IPv6, one of the two kinds of address, got no answer"],
  );
  assert.ok(findings.some(({ rule }) => rule === "watch.reach"));
  assert.match(
    headlineOf(watched(["https", vpn4, 0, 10], ["https", vpn4, 20], ["webrtc", vpn6]), baseline),
    /in full: IPv6/,
  );
});

test("a resolver beside a VPN is judged by what its network is for", () => {
  const beside = (role, exit = vpn4) => ({
    ...watched(["https", exit], ["dns", ispResolver]),
    disguises: [exit.address],
    roles: { [ispResolver.address]: role },
  });
  const alarm = ["warning", "watch.provider_resolver warning"];
  assert.deepEqual(judged(beside("provider")), alarm);
  assert.deepEqual(judged(beside("institution")), alarm);
  assert.deepEqual(judged(beside("provider", from(vpn4.address))), alarm);
  assert.deepEqual(judged({ ...beside("provider"), disguises: [] }), alarm);
  assert.deepEqual(judged(beside("unclear")), ["unknown", "watch.unclear_resolver unknown"]);
  assert.deepEqual(judged(beside("public_resolver")), ["unknown"]);
  const { headline, findings, advice } = judgeWatch(beside("provider"), undefined, examples);
  assert.equal(headline, "Possibly exposed: your site look-ups may go around the VPN");
  assert.match(`${findings[0].summary} ${advice}`, /AS64501\), a home or mobile provider.* DNS leak protection/);
});

test("a provider's resolver is no alarm without a VPN, or before it came up", () => {
  const other = from("198.18.0.53", 64509);
  const roles = { [other.address]: "provider", [isp4.address]: "provider" };
  assert.deepEqual(judged({ ...watched(["https", isp4], ["dns", other]), roles }), [
    "informational",
    "watch.no_vpn informational",
  ]);
  const connecting = watched(["https", isp4, 0, 8], ["dns", other, 0, 8], ["https", vpn4, 8], ["dns", vpn4, 8]);
  assert.deepEqual(judged({ ...connecting, roles, disguises: [vpn4.address] }), [
    "informational",
    "watch.before informational",
  ]);
});

test("a remembered resolver is a leak if it is a provider's, and a note if it is public", () => {
  const hired = from("198.18.0.53", 64509);
  const known = makeBaseline([isp4], [hired], new Date());
  const as = (role) => ({ ...watched(["https", vpn4], ["dns", hired]), roles: { [hired.address]: role } });
  assert.deepEqual(judged(as("provider"), known), ["leak", "dns.baseline leak"]);
  assert.deepEqual(judged(as("public_resolver"), known), ["unknown", "dns.baseline informational"]);
});

test("a resolver that agrees with a suspect exit is suspect too", () => {
  const record = { ...watched(["https", vpn4], ["https", isp6], ["dns", ispResolver]), disguises: [vpn4.address] };
  assert.deepEqual(judged(record), ["warning", "watch.networks warning", "watch.provider_resolver warning"]);
});

test("a client subnet is an alarm if it is neither the exit's nor the resolver's", () => {
  const passingOn = (prefix, asn) => {
    const record = watched(["https", vpn4], ["dns", from("198.18.53.53", 64502)]);
    noteSubnet(record.tracks[1], { ...from(prefix.split("/")[0], asn), prefix }, 12_000);
    return record;
  };
  assert.deepEqual(judged(passingOn("203.0.113.0/24", 64501)), ["warning", "watch.client_subnet warning"]);
  assert.deepEqual(judged(passingOn("203.0.113.0/24", 64501), baseline), ["leak", "dns.baseline leak"]);
  assert.deepEqual(judged(passingOn("198.51.100.0/24", 64500)), ["unknown"]);
  assert.deepEqual(judged(passingOn("198.18.53.0/24", 64502)), ["unknown"]);
});

test("an address in a forwarding header counts while the proxy that sent it is the exit", () => {
  const loadedBy = (exit) => ({ ...watched(["https", vpn4]), forwarded: { exit, addresses: [isp4] } });
  assert.deepEqual(judged(loadedBy(vpn4), baseline), ["leak", "headers.baseline leak"]);
  assert.deepEqual(judged(loadedBy(from("198.18.0.80", 64509)), baseline), ["unknown"]);
});

test("DNS that gets out while the tunnel is dead is a possible leak, also to a public resolver", () => {
  const publicResolver = from("198.18.53.53", 15169);
  const outage = [
    ["https", vpn4, 0, 10],
    ["https", vpn4, 22],
  ];
  const warns = (...stretches) => {
    const record = {
      ...watched(...outage, ...stretches),
      disguises: [vpn4.address],
      roles: { [publicResolver.address]: "public_resolver" },
    };
    return judged(record, baseline).includes("watch.dns_in_outage warning");
  };
  assert.equal(warns(["dns", publicResolver]), true);
  assert.equal(warns(["dns", publicResolver, 15, 16]), true);
  assert.equal(warns(["dns", publicResolver, 0, 11], ["dns", publicResolver, 21]), false);
  assert.equal(warns(["dns", publicResolver], ["webrtc", vpn4]), false);
  assert.equal(warns(["dns", vpn4]), false);
});

test("an outage of a bare connection is not put down to a kill switch", () => {
  const mobile = from("198.18.0.9", 64502);
  const roles = { [isp4.address]: "provider", [mobile.address]: "provider" };
  const headline = (known, ...stretches) => judgeWatch({ ...watched(...stretches), roles }, known, examples).headline;
  assert.match(headline(undefined, ["https", isp4, 0, 10], ["https", isp4, 15]), /no VPN seems to hide you/);
  assert.match(headline(baseline, ["https", isp4, 0, 10], ["https", mobile, 10.5]), /no VPN seems to hide you/);
  assert.doesNotMatch(headline(undefined, ["https", vpn4, 0, 10], ["https", vpn4, 15]), /no VPN/);
});
