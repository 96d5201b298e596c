import assert from "node:assert/strict";
import { test } from "node:test";
import { calculate } from "./subnet";

test("a block is read however it is typed", () => {
  for (const text of [
    " 192.168.1.77/26 ",
    "192.168.1.77 / 26",
    "192.168.1.77 26",
    "192.168.1.77/255.255.255.192",
    "192.168.1.77 netmask 0xffffffc0",
    "192.168.1.77:8080/26",
    "::FFFF:192.168.1.77/122",
    "[::ffff:c0a8:14d]/26",
    "\u200b192.168.1.77\u00a0255.255.255.192",
  ]) {
    const { network, broadcast, hosts } = calculate(text);
    assert.deepEqual([network, broadcast, hosts], ["192.168.1.64", "192.168.1.127", 62n], text);
  }
  assert.equal(calculate("FE80::1%eth0/64").network, "fe80::");
});

test("a /31 has two hosts and a /32 one, and neither a broadcast address", () => {
  for (const [text, want] of [
    ["10.0.0.1/31", ["10.0.0.0", "10.0.0.1", 2n, undefined]],
    ["10.0.0.1", ["10.0.0.1", "10.0.0.1", 1n, undefined]],
  ]) {
    const { firstHost, lastHost, hosts, broadcast } = calculate(text);
    assert.deepEqual([firstHost, lastHost, hosts, broadcast], want);
  }
});

test("a mistake is named", () => {
  for (const [text, cause] of [
    ["010.0.0.1/8", /octal/],
    ["10.0.0.256", /not an IPv4 or IPv6/],
    ["10.0.0.1/33", /0 to 32 bits/],
    ["10.0.0.1/", /after the slash/],
    ["10.0.0.1/255.0.255.0", /gap/],
    ["10.0.0.1 0.0.0.255", /wildcard mask.*\/24/],
    ["2001:db8::/255.255.0.0", /IPv6 netmask/],
  ]) {
    assert.throws(() => calculate(text), cause, text);
  }
});
