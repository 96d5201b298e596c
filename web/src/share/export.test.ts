import assert from "node:assert/strict";
import { test } from "node:test";
import { finding, isp4, stateOf, vpn6 } from "../rules/states.fixture";
import { buildExport, toMarkdown } from "./export";
import { maskAddresses } from "./mask";

test("addresses are masked wherever they stand", () => {
  assert.equal(
    maskAddresses(
      "198.51.100.7:443, [2001:DB8:1:2::a1]:443 and 2001:db8::7. In 2001:db8:1::/48 or fe80::1: seen at 12:30:05, ::ffff:203.0.113.7",
    ),
    "198.x.x.x:443, [2001:x:x::x]:443 and 2001:x:x::x. In 2001:x:x::x/48 or fe80:x:x::x: seen at 12:30:05, 0:x:x::x.x.x.x",
  );
  assert.equal(maskAddresses("::1"), "0:x:x::x");
});

const state = stateOf({
  page: { ...vpn6, network: { status: "known", asn: 64500, organization: "Haarlem Cable" } },
  exposed: [isp4, vpn6],
  profiles: [
    { address: "198.51.100.7", findings: [], classification: { reverse_dns: { name: "c-198-51-100-7.dsl.example." } } },
  ],
  clues: [
    finding(
      "client.zone",
      "mismatch",
      "America/Argentina/Buenos_Aires is not the zone of Haarlem or c-198-51-100-7.dsl.example.",
    ),
    finding("client.text", "mismatch", "a | b\n<img src=x> [c](https://d.example) @e"),
  ],
});

test("a masked export has no address, city, zone or host name", () => {
  const [masked, full] = [true, false].map((hide) => JSON.stringify(buildExport(state, hide, new Date(0))));
  for (const secret of ["51.100", "0.113", "db8", "Haarlem", "Buenos", "51-100"]) {
    assert.ok(!masked.includes(secret) && full.includes(secret), secret);
  }
  assert.match(masked, /"place":"Netherlands".*WebRTC shows 203\.x\.x\.x/);
});

/** A masked export for a visitor in a city, with the operator's name in a finding too. */
function maskedIn(city, organization, country = "United States") {
  const page = { ...isp4, network: { status: "known", asn: 64501, organization } };
  page.location = { status: "known", country, city };
  const clues = [
    finding("client.operator", "informational", `It is resolved by ${organization}, AS64501. AS64501 is a provider.`),
    finding("client.country", "informational", `Your IP address lies in ${country}, with a mobile provider.`),
  ];
  return buildExport(stateOf({ page, http: [page], clues }), true, new Date(0));
}

test("a city that is part of another word changes nothing in a masked export", () => {
  for (const [city, operator] of [
    ["Mobile", "T-Mobile USA"],
    ["Mobile", "T-MOBILE-AS"],
    ["Mobile", "Boost Mobile"],
    ["Orange", "Orange S.A."],
    ["Orange", "Orangeburg Fiber"],
    ["Ely", "Relyon (US) Inc."],
  ]) {
    assert.deepEqual(maskedIn(city, operator), maskedIn("Boise", operator));
    assert.equal(maskedIn(city, operator).addresses[0].operator, `${operator}, AS64501`);
  }
  assert.deepEqual(maskedIn("Singapore", "Example", "Singapore"), maskedIn("Jurong", "Example", "Singapore"));
});

test("an operator that is named after the city is hidden whole, with its number", () => {
  for (const operator of ["City of St. Paul", "ST. PAUL CABLE"]) {
    const masked = maskedIn("St. Paul", operator);
    assert.equal(masked.addresses[0].operator, "[hidden]");
    assert.doesNotMatch(JSON.stringify(masked), /paul|city of|cable|64501/i);
    assert.match(JSON.stringify(masked), /It is resolved by \[hidden\]\./);
  }
});

test("an operator is hidden however it spells the city", () => {
  for (const [city, operator] of [
    ["Haarlem", "HAARLEM-CABLE-AS"],
    ["Haarlem", "HAARLEMNET"],
    ["Beijing", "CHINANET-Beijing Province Network"],
    ["São Paulo", "Sao Paulo Telecom"],
    ["Sao Paulo", "SÃO_PAULO-AS"],
    ["Köln", "Stadtwerke Koeln"],
    ["Łódź", "LodzNet"],
    ["Xi'an", "XIAN-AP"],
    ["Saint Paul", "St. Paul Cable"],
    ["Frankfurt am Main", "Frankfurt Netz"],
    ["Mobile", "City of Mobile"],
  ]) {
    const masked = maskedIn(city, operator);
    assert.equal(masked.addresses[0].operator, "[hidden]", operator);
    assert.match(JSON.stringify(masked), /It is resolved by \[hidden\]\./);
  }
});

test("a masked export hides the older names of time zones", () => {
  const clues = [finding("client.zone", "mismatch", "Your time zone is US/Hawaii.")];
  assert.doesNotMatch(JSON.stringify(buildExport(stateOf({ clues }), true, new Date())), /Hawaii/);
});

test("Markdown holds no terminal escape or other control character", () => {
  const organization = "\x1b[31mRed\x1b[0m \x1b]0;title\x07Net\x9b2J\x00\x7f\x08 \u202eB.V.\x1b";
  const page = { ...isp4, network: { status: "known", asn: 64501, organization } };
  page.location = { status: "known", country: "Nether\x1b[2Jlands", city: "Zoë\x07" };
  for (const masked of [true, false]) {
    const markdown = toMarkdown(buildExport(stateOf({ page, http: [page] }), masked, new Date()));
    assert.doesNotMatch(markdown.replaceAll("\n", ""), /[\p{Cc}\u202e]/u);
    assert.ok(markdown.includes(`${masked ? "| " : "Zoë, "}Netherlands | Red Net B.V., AS64501 |`), markdown);
  }
});

test("text from outside stays text in Markdown", () => {
  const markdown = toMarkdown(buildExport(state, true, new Date()));
  assert.ok(markdown.includes("| a \\| b \\<img src=x\\> \\[c\\](https\\://d.example) \\@e |"), markdown);
});

test("an export names the address that gets out, even where web requests do not show it", () => {
  const state = stateOf({ exposed: [isp4, vpn6], quic: [isp4], findings: [finding("quic.address", "warning")] });
  const shown = (masked) => buildExport(state, masked, new Date(0)).exposed.map(({ address, by }) => [address, by]);
  assert.deepEqual(shown(false), [[isp4.address, ["webrtc", "quic"]]]);
  assert.deepEqual(shown(true), [["203.x.x.x", ["webrtc", "quic"]]]);
});
