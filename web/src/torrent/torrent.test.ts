import assert from "node:assert/strict";
import { test } from "node:test";
import shared from "../../../internal/rules/testdata/torrents.json";
import { finding, from } from "../rules/states.fixture";
import { answerOf } from "./answer";
import { findingsOf } from "./judge";
import { remediesOf } from "./remedies";

function named(name) {
  const { address, asn } = shared.addresses[name];
  return from(address, asn, name === "private" ? "private" : "public");
}

const baseline = { addresses: [named("home4")], resolvers: [] };

/** A finished test of one of the shared cases, with changes. */
function stateOf(name, { client = "", ...changes } = {}) {
  const { announces, findings } = shared.cases.find((c) => c.name === name);
  const sources = announces.map((announce) => {
    const [source, transport, ...declared] = announce.split(" ");
    return { ...named(source), transport, client, declared: declared.map(named) };
  });
  const judged = findings.map((text) => finding(...text.split(" ")));
  for (const each of judged.filter(({ rule }) => rule === "torrent.address"))
    each.compared = [{ value: sources[0].address }];
  return { report: { torrent_sources: sources, torrent_findings: judged }, isQuiet: true, hasEnded: false, ...changes };
}

test("a baseline is applied to a torrent client as on the command line", () => {
  for (const c of shared.cases) {
    const outcomes = findingsOf(stateOf(c.name, { baseline })).map(({ rule, status }) => `${rule} ${status}`);
    assert.deepEqual(outcomes, c.with_baseline ?? c.findings, c.name);
  }
});

test("a torrent client is called hidden only on complete and current evidence", () => {
  const behindVPN = "client and browser are behind one VPN";
  for (const [name, changes, word] of [
    [behindVPN, {}, "Hidden"],
    [behindVPN, { hasEnded: true }, "Hidden"],
    ["nothing has IPv6", {}, "Hidden"],
    [behindVPN, { isQuiet: false }, "Testing…"],
    [behindVPN, { isQuiet: false, hasEnded: true }, "Not fully tested"],
    [behindVPN, { failure: "The server could not be reached." }, "Not fully tested"],
    ["nobody announces", {}, "Not tested"],
    ["nobody announces", { hasEnded: true, baseline }, "Not tested"],
    ["it never uses the browser's IPv6", {}, "Not fully tested"],
    ["nothing is known of its network", { baseline }, "Cannot tell"],
    ["client and browser are both at home", { isQuiet: false }, "Possibly exposed"],
    ["client and browser are both at home", { isQuiet: false, baseline }, "Exposed"],
  ]) {
    assert.equal(answerOf(stateOf(name, changes)).word, word, `${name} ${JSON.stringify(changes)}`);
  }
});

test("a remedy fits the leak and the client", () => {
  for (const [name, client, title, setting] of [
    ["client and browser are both at home", "qBittorrent/4.5.2", /^Tie/, /Network interface/],
    ["client and browser are both at home", "Transmission/3.00", /^Tie/, /bind-address-ipv4/],
    ["client and browser are both at home", "aria2/1.36.0", /^Tie/, /--interface/],
    ["client and browser are both at home", "Unheard-of/1", /^Tie/, /look for/],
    ["IPv6 goes around the VPN", "aria2", /IPv6/, /AllowedIPs/],
    ["it declares the home address through the tunnel", "aria2", /^Stop/, /--bt-external-ip/],
  ]) {
    const [first] = remediesOf(stateOf(name, { client, baseline }), {});
    assert.match(first.title, title, name);
    assert.match(first.steps.join(" "), setting, name);
  }
  assert.deepEqual(remediesOf(stateOf("client and browser are behind one VPN", { baseline }), {}), []);
});
