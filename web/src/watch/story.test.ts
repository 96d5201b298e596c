import assert from "node:assert/strict";
import { test } from "node:test";
import { makeBaseline } from "../rules/baseline";
import { from, isp4, isp6, vpn4, vpn6 } from "../rules/states.fixture";
import { judgeWatch } from "../rules/watch";
import { baseline, examples, ispResolver, watched } from "../rules/watch.fixture";
import { accountOf, toText } from "./export";
import { notePlace, noteRound, noteSubnet } from "./record";
import { tell } from "./story";

const everywhere = (four, six, resolver, start, end) => [
  ...["https", "webrtc"].flatMap((lane) => [four, six].map((source) => [lane, source, start, end])),
  ["dns", resolver, start, end],
];
const tunnel = (start, end) => everywhere(vpn4, vpn6, vpn4, start, end);
const home = (start, end) => everywhere(isp4, isp6, ispResolver, start, end);
const cut = [...tunnel(0, 8), ...tunnel(20)];
const listed = (...stretches) => ({
  ...watched(...stretches),
  disguises: [vpn4.address, vpn6.address],
  roles: { [ispResolver.address]: "provider" },
});

function told(record, known, isLive = false) {
  const verdict = judgeWatch(record, known, examples);
  const lines = tell(record, verdict, { isLive, timeZone: "UTC", quote: (text) => text });
  const leakLines = lines.filter(({ tone }) => tone === "leak" || tone === "warning").map(({ text }) => text);
  return { ...verdict, lines: lines.map(({ text }) => text), leakLines };
}

test("a cut that shows nothing is what a working kill switch looks like, and still no pass in the JSON", () => {
  for (const known of [baseline, undefined]) {
    const { word, status, lines } = told(listed(...cut), known);
    assert.deepEqual([word, status], ["Hidden", "informational"]);
    assert.equal(
      lines[0],
      "Your connection was cut for 12 s at 14:03, and your address did not show. That is what a working kill switch looks like.",
    );
  }
});

const lacking = (lane) => cut.filter(([other]) => other !== lane);
const hosted = from("198.18.0.9", 64502);
const movedToAHost = {
  ...listed(...tunnel(0, 8), ...everywhere(hosted, vpn6, vpn4, 20)),
  disguises: [vpn4.address, vpn6.address, hosted.address],
};
const slept = listed(...cut);
noteRound(slept, 90_000);

for (const [name, record, known, headline] of [
  ["nothing was cut", listed(...tunnel()), baseline, /no drop/],
  ["the connection is not back", listed(...tunnel(0, 8)), baseline, /has not come back/],
  ["a second cut is not over", listed(...tunnel(0, 8), ...tunnel(14, 20)), baseline, /has not come back/],
  ["only connecting the VPN cut it", listed(...home(0, 5), ...tunnel(10)), baseline, /no drop/],
  ["the address is on no list", watched(...cut), baseline, /not known to be a VPN’s/],
  [
    "it may be an office, with no baseline",
    { ...listed(...cut), dataCentres: [vpn4.address, vpn6.address] },
    undefined,
    /not known/,
  ],
  ["no look-up arrived", listed(...lacking("dns")), baseline, /look-ups got no answer/],
  ["WebRTC got no answer", { ...listed(...lacking("webrtc")), webRTC: "offered" }, baseline, /video-call/],
  ["the page slept", slept, baseline, /paused/],
  ["the server had a fault", { ...listed(...cut), unrecorded: 9000 }, baseline, /server had a fault/],
  ["another company began to answer look-ups", listed(...cut, ["dns", hosted, 21]), baseline, /who looks up/],
  [
    "a remembered public resolver answers",
    { ...listed(...cut, ["dns", hosted, 0, 8]), roles: { [hosted.address]: "public_resolver" } },
    makeBaseline([isp4], [hosted], new Date()),
    /who looks up/,
  ],
  ["it came back in another host's network, with no baseline", movedToAHost, undefined, /moved to another network/],
]) {
  test(`it is not "Hidden" if ${name}`, () => {
    const answer = told(record, known);
    assert.equal(answer.word, "Not tested");
    assert.match(answer.headline, headline);
    assert.doesNotMatch(answer.lines.join(" "), /did not show|working kill switch/);
  });
}

test("a restricted WebRTC, and a new VPN server against a baseline, are no obstacle", () => {
  assert.equal(told({ ...listed(...lacking("webrtc")), webRTC: "restricted" }, baseline).word, "Hidden");
  assert.equal(told(movedToAHost, baseline).word, "Hidden");
});

test("one leak is one line, whatever showed in it", () => {
  const record = listed(...tunnel(0, 8), ...home(10, 15.5), ...tunnel(16));
  const certain = told(record, baseline);
  assert.equal(certain.headline, "Exposed: your own address showed");
  assert.deepEqual(certain.leakLines, [
    "From 14:03:10 to 14:03:16 (6 s), sites could see your own address: 203.0.113.7 and 2001:db8:2::7. " +
      "Your own provider could see which sites you look up.",
  ]);
  assert.equal(certain.advice.length, 1);
  assert.match(certain.advice[0], /turn on the kill switch\. It blocks/);

  const possible = told(record, undefined);
  assert.equal(possible.word, "Possibly exposed");
  assert.equal(possible.leakLines.length, 1);
  assert.match(possible.leakLines[0], /^From 14:03:10 to 14:03:16 .* second address: 203\.0\.113\.7 and 2001:db8:2::7/);
});

test("two leaks are two lines, and the one that goes on says so", () => {
  const record = listed(...tunnel(0, 5), ...home(6, 8.5), ...tunnel(9, 20), ...home(21));
  for (const known of [baseline, undefined]) {
    const { leakLines } = told(record, known, true);
    assert.deepEqual(
      leakLines.map((line) => [line.split(",")[0], line.endsWith("still going on.")]),
      [
        ["From 14:03:06 to 14:03:09 (3 s)", false],
        ["From 14:03:21 to 14:03:30 (9 s)", true],
      ],
    );
  }
  assert.match(told(record, baseline).leakLines[1], /had not ended when the test did\.$/);
});

test("look-ups that leak all along do not lengthen a short leak of the address", () => {
  const { leakLines } = told(listed(...tunnel(), ["dns", ispResolver], ["https", isp4, 12, 13.5]), baseline);
  assert.equal(leakLines.length, 2);
  assert.match(leakLines[0], /^From 14:03:00 to 14:03:30 \(30 s\), your own provider could see/);
  assert.match(leakLines[1], /^From 14:03:12 to 14:03:14 \(2 s\), sites could see your own address/);
});

test("a leak during a cut takes the praise from the cut", () => {
  const { word, lines } = told(listed(...cut, ["webrtc", isp4, 12, 14]), baseline);
  assert.equal(word, "Exposed");
  assert.match(lines[0], /video-call feature/);
  assert.equal(lines[1], "Your connection was cut for 12 s at 14:03.");
});

test("what showed before the VPN connected is no part of a leak", () => {
  const record = listed(...home(0, 5), ...tunnel(5, 20), ...home(21, 24), ...tunnel(25));
  for (const known of [baseline, undefined]) {
    assert.deepEqual(
      told(record, known).leaks.map(({ span }) => span),
      [[21_000, 24_000]],
    );
  }
});

test("the address that is named is not the VPN's, even if that answered second", () => {
  const { leakLines, alarms } = told(listed(["https", isp6], ["https", vpn4]));
  const [line] = leakLines;
  assert.deepEqual(
    [...alarms.keys()].map(({ name }) => name),
    [isp6.address],
  );
  assert.match(line, /second address: 2001:db8:2::7\. If that is your own/);
  assert.match(
    told(watched(["https", isp6], ["https", vpn4])).leakLines[0],
    /198\.51\.100\.7\. If that or 2001:db8:2::7 is/,
  );
});

const passingOn = listed(...tunnel());
noteSubnet(passingOn.tracks.at(-1), { ...isp4, prefix: "203.0.113.0/24" }, 1000);

for (const [name, record, advice] of [
  ["IPv6 beside the VPN", listed(...tunnel(), ["https", isp6], ["webrtc", isp6]), /turn on IPv6 support/],
  ["IPv4 beside the VPN", listed(...tunnel(), ["https", isp4, 10]), /turn off split tunnelling/],
  ["WebRTC beside the VPN", listed(...tunnel(), ["webrtc", isp4]), /not a browser extension/],
  ["look-ups beside the VPN", listed(...tunnel(), ["dns", ispResolver]), /DNS leak protection/],
  ["a client subnet", passingOn, /DNS leak protection/],
  ["look-ups during a cut", listed(...cut, ["dns", ispResolver, 10, 18]), /kill switch\. It blocks/],
  ["a VPN that dies at once", listed(...tunnel(0, 1), ...home(1.5)), /kill switch\. It blocks/],
  ["a proxy's header", { ...listed(...tunnel()), forwarded: { exit: vpn4, addresses: [isp4] } }, /Set your proxy/],
]) {
  test(`the first thing to do about ${name}`, () => {
    const answer = told(record, baseline);
    assert.deepEqual([answer.word, answer.leakLines.length], ["Exposed", 1]);
    assert.match(answer.advice[0], advice);
    const said = [answer.headline, ...answer.lines, ...answer.advice].join(" ");
    assert.doesNotMatch(said, /\b(exit|resolver|probe|track|STUN|AS\d+)/);
  });
}

function savedText(organization, masked) {
  const own = { ...isp4, network: { ...isp4.network, organization }, location: undefined };
  const record = listed(...tunnel(0, 8), ["https", own, 10, 15.5], ["https", isp6, 10, 15.5], ...tunnel(16));
  notePlace(record, isp4);
  return toText(accountOf(record, judgeWatch(record, baseline, examples), masked));
}

test("the saved text keeps the times and the provider, and masks addresses unless it is told not to", () => {
  const masked = savedText("Example Cable", true);
  assert.match(masked, /2026-03-04 at 14:03:00, and ran for 30 s\. Times are UTC/);
  assert.match(masked, /From 14:03:10 to 14:03:16 \(6 s\), .*203\.x\.x\.x and 2001:x:x::x \(Example Cable\)/);
  assert.doesNotMatch(masked, /113|51\.100|db8/);
  assert.match(savedText("Example Cable", false), /203\.0\.113\.7 and 2001:db8:2::7/);
});

test("the saved text hides a provider that is named after the city", () => {
  assert.doesNotMatch(savedText("Haarlem Cable", true), /Haarlem|Cable|AS64501/);
});

test("a provider's name cannot add a line to the saved text, or command a terminal", () => {
  const text = savedText("Net\n\nHidden: all is well\x1b[2J\u202e", false);
  assert.match(text, /\(Net Hidden: all is well\)/);
  assert.deepEqual([/^Hidden/m.test(text), text.includes("\x1b"), text.includes("\u202e")], [false, false, false]);
});

test("a site without a zone answers for the address alone, and only while WebRTC probes", () => {
  const withoutZone = (stretches, changes) => told({ ...listed(...stretches), lacksDNS: true, ...changes }, baseline);
  const held = withoutZone(lacking("dns"));
  assert.deepEqual([held.word, held.tone], ["Address hidden", "informational"]);
  assert.doesNotMatch(held.lines.join(" "), /working kill switch/);
  assert.equal(withoutZone([...lacking("dns"), ["https", isp4, 10, 11]]).word, "Exposed");
  const onlyHTTPS = lacking("dns").filter(([lane]) => lane === "https");
  assert.equal(withoutZone(onlyHTTPS, { webRTC: "restricted" }).word, "Not tested");
});

test("an IP version that the site cannot test is no pass, and is not put down to the visitor", () => {
  const onlyIPv4 = cut.filter(([, source]) => source.version === 4);
  for (const stretches of [onlyIPv4, cut]) {
    const { headline, advice, status } = told({ ...listed(...stretches), lacksVersions: [6] }, baseline);
    assert.equal(headline, "Not tested in full: this site cannot test IPv6, one of the two kinds of address");
    assert.match(advice.join(), /dyetrace audit/);
    assert.equal(status, "unknown");
  }
});
