import assert from "node:assert/strict";
import { test } from "node:test";
import { from, isp4, vpn4 } from "../rules/states.fixture";
import { dnsSilences, outages } from "./record";
import { Watcher } from "./watcher";

const second = 1000;
const minute = 60 * second;
/** The server's clock is nowhere near the device's. */
const serverAhead = 1_700_000_000_000;
const targets = { origin4: "https://ipv4.leak.example", dns_origin: "https://*.dns.leak.example", stun: [] };

Object.defineProperties(globalThis, { document: { value: new EventTarget() }, navigator: { value: {} } });

/** A device, its network and a server, in simulated time. Tests change the fields, and `run` lets time pass. */
class World {
  now = 0;
  /** What is added to the device's date. */
  dateOffset = 0;
  /** For how long the device has slept, which `performance.now` does not count. */
  slept = 0;
  online = true;
  isBusy = false;
  /** Probes fail at once. A kill switch does that, and so does a server that closes them. */
  probesFail = false;
  lastLoss = undefined;
  exit = vpn4;
  resolver = () => vpn4;
  visits = [];
  /** Requests that wait for the network. */
  hanging = [];

  constructor(t) {
    t.mock.method(Date, "now", () => this.now + this.dateOffset);
    t.mock.method(performance, "now", () => this.now - this.slept);
    t.mock.method(globalThis, "setInterval", (act) => {
      this.beat = act;
    });
    t.mock.method(globalThis, "clearInterval", () => {
      this.beat = undefined;
    });
    t.mock.method(globalThis, "fetch", (url) => this.fetch(url));
    this.watcher = new Watcher(this.createVisit(), targets, [], () => undefined);
  }

  async run(ms) {
    await new Promise(setImmediate);
    for (const end = this.now + ms; this.now < end; await new Promise(setImmediate)) {
      this.now += 500;
      if (this.online) for (const resume of this.hanging.splice(0)) resume();
      this.beat?.();
    }
  }

  spansOf(lane, { address }) {
    return this.watcher.record.tracks.find((track) => track.lane === lane && track.sources[0].address === address)
      ?.spans;
  }

  createVisit() {
    const id = this.visits.push({ expires: this.now + 10 * minute, sightings: [], truncated: false }) - 1;
    return { id, dns_names: [`${id}-1.dns.leak.example`], stun_token: "", paths: [] };
  }

  liveVisit(id) {
    return this.visits[id]?.expires > this.now ? this.visits[id] : undefined;
  }

  noteQuery(visit) {
    const source = this.resolver();
    const time = serverAhead + this.now;
    const known = visit.sightings.find((sighting) => sighting.source.address === source.address);
    if (known) known.times.push(time);
    else if (visit.sightings.length < 128) visit.sightings.push({ service: "dns", source, times: [time] });
    else visit.truncated = true;
  }

  async fetch(url) {
    if (!this.online) await new Promise((resume) => this.hanging.push(resume));
    const answer = (body) => ({ ok: body !== undefined, headers: new Map(), json: async () => body ?? {} });
    const probed = this.liveVisit(/\/\/(\d+)-\d+\./.exec(url)?.[1]);
    if (probed) for (const _type of ["A", "AAAA", "HTTPS"]) this.noteQuery(probed);
    if (url.endsWith("/exit") && this.probesFail) throw new TypeError("Failed to fetch");
    if (url.endsWith("/exit") && this.isBusy) return { ...answer(undefined), status: 503 };
    if (url.endsWith("/exit")) return answer(this.exit);
    if (url.endsWith("/visits")) return answer(this.createVisit());
    if (url.includes("/ip/")) return answer({ ...vpn4, classification: {} });
    const visit = this.liveVisit(url.split("/").at(-2));
    const time = serverAhead + this.now;
    return answer(visit && { ...visit, roles: {}, reachable: [4], time, last_loss: this.lastLoss });
  }
}

test("a watch outlasts its visits, awake and asleep", async (t) => {
  const world = new World(t);
  const { record } = world.watcher;
  await world.run(12 * minute);
  assert.deepEqual([world.spansOf("dns", vpn4), world.spansOf("https", vpn4)], [[[0, 720_000]], [[0, 720_000]]]);
  assert.ok(world.visits.length <= 30, `${world.visits.length} visits`);

  world.now += 20 * minute;
  world.slept += 20 * minute;
  world.resolver = () => isp4;
  await world.run(5 * second);
  assert.deepEqual([record.pauses, outages(record)], [[[12 * minute, 32 * minute + 500]], []]);
  assert.equal(record.tracks.at(-1).sources[0].address, isp4.address);
});

test("a resolver with a new address for every query never fills a visit", async (t) => {
  const world = new World(t);
  let queries = 0;
  world.resolver = () => from(`2001:db8:53::${(++queries).toString(16)}`, 64502);
  await world.run(minute);
  assert.deepEqual([world.visits.filter(({ truncated }) => truncated), dnsSilences(world.watcher.record)], [[], []]);
});

for (const delay of [1, 2, 5]) {
  test(`turning the VPN off ${delay} s after Stop changes nothing`, async (t) => {
    const world = new World(t);
    await world.run(5 * second);
    world.online = false;
    await world.run(5 * second);
    const stopped = world.watcher.stop();
    await world.run(delay * second);
    Object.assign(world, { online: true, exit: isp4, resolver: () => isp4 });
    await world.run(5 * second);
    await stopped;
    assert.doesNotMatch(JSON.stringify(world.watcher.record), /203\.0\.113\.7/);
    assert.equal(world.watcher.record.duration, 10 * second);
  });
}

test("a DNS leak just before Stop is still fetched from the server", async (t) => {
  const world = new World(t);
  await world.run(4 * second);
  world.resolver = () => isp4;
  await world.run(500);
  assert.equal(world.spansOf("dns", isp4), undefined);
  await world.watcher.stop();
  assert.deepEqual(world.spansOf("dns", isp4), [[4500, 4500]]);
});

test("look-ups that waited through an outage are dated by their arrival", async (t) => {
  const world = new World(t);
  await world.run(5 * second);
  world.online = false;
  await world.run(15 * second);
  Object.assign(world, { online: true, resolver: () => isp4 });
  await world.run(3 * second);
  world.resolver = () => vpn4;
  await world.run(5 * second);
  assert.deepEqual(world.spansOf("dns", isp4), [[20_500, 23_000]]);
  assert.deepEqual(dnsSilences(world.watcher.record), [[5000, 20_500]]);
});

test("probes that a busy server turned down do not pass for an outage that leaked nothing", async (t) => {
  const world = new World(t);
  await world.run(5 * second);
  assert.equal(world.watcher.record.unrecorded, undefined);
  world.isBusy = true;
  await world.run(2 * second);
  assert.equal(world.watcher.record.unrecorded, 5500);
});

test("a date that is set back hides no leak", async (t) => {
  const world = new World(t);
  await world.run(10 * second);
  world.dateOffset = -60 * minute;
  Object.assign(world, { exit: isp4, resolver: () => isp4 });
  await world.run(3 * second);
  Object.assign(world, { exit: vpn4, resolver: () => vpn4 });
  await world.run(2 * second);
  assert.deepEqual(
    [world.spansOf("https", isp4), world.spansOf("dns", isp4)],
    [[[10_500, 13_000]], [[10_500, 13_000]]],
  );
  assert.deepEqual([world.watcher.record.duration, world.watcher.record.pauses], [15 * second, []]);
});

for (const [name, probesFail, lossAfter, unrecorded] of [
  ["probes fail while the server drops connections", true, 11 * second, 10_500],
  ["probes fail, long after the server dropped one", true, second, undefined],
  ["the server drops only others' connections", false, 11 * second, undefined],
]) {
  test(`whether a stretch is unrecorded: ${name}`, async (t) => {
    const world = new World(t);
    await world.run(10 * second);
    world.probesFail = probesFail;
    await world.run(second);
    Object.assign(world, { probesFail: false, lastLoss: serverAhead + lossAfter });
    await world.run(10 * second);
    assert.equal(world.watcher.record.unrecorded, unrecorded);
  });
}
