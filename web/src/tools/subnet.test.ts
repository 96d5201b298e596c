import assert from "node:assert/strict";
import { test } from "node:test";
import { kindsIn } from "./block-kinds";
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

test("the kind is the block's, whichever of its addresses was typed", () => {
  const kinds = (text) => Object.fromEntries(kindsIn(calculate(text)).map(({ scope, size }) => [scope, size]));
  for (const [text, want] of [
    ["172.16.0.0/8", { public: 2n ** 24n - 2n ** 20n, private: 2n ** 20n }],
    ["172.1.2.3/8", { public: 2n ** 24n - 2n ** 20n, private: 2n ** 20n }],
    ["10.0.0.0/7", { private: 2n ** 24n, public: 2n ** 24n }],
    ["224.0.0.0/3", { multicast: 2n ** 28n, reserved: 2n ** 28n - 1n, broadcast: 1n }],
    [
      "fd00::/6",
      {
        "unique-local": 2n ** 121n,
        multicast: 2n ** 120n,
        reserved: 2n ** 119n,
        "link-local": 2n ** 118n,
        "site-local": 2n ** 118n,
      },
    ],
    ["2001:db8::/31", { documentation: 2n ** 96n, public: 2n ** 96n }],
    ["172.16.0.0/12", { private: 2n ** 20n }],
    ["192.168.1.10/24", { private: 256n }],
    ["0.0.0.0", { unspecified: 1n }],
    ["fe80::1/64", { "link-local": 2n ** 64n }],
  ]) {
    assert.deepEqual(kinds(text), want, text);
  }
  assert.equal(kindsIn(calculate("0.0.0.0/0"))[0].scope, "public");
  assert.equal(kinds("::/0").loopback, 1n);
});

test("a block from a configuration file is read without its quotes", () => {
  for (const text of ['"10.1.0.0/16",', '["10.1.0.0/16"]', "(10.1.0.0/16);"]) {
    assert.deepEqual(calculate(text), calculate("10.1.0.0/16"), text);
  }
});
