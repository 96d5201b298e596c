// Sends a visitor's probes, within the public rate limits, and notes where each came out. The server tells of
// resolvers only under a visit, so it takes a new one before the last has filled up.
import { Refusal } from "../api/busy";
import { createVisit, isUnavailable, lookUp, readExit, readSightings } from "../api/client";
import type { Plan, Profile, Sighting, WatchData } from "../api/types.gen";
import { sleep, succeeds } from "../probes/wait";
import { networkOf } from "../rules/address";
import { readCandidate } from "../rules/candidate";
import type { Source } from "../rules/relation";
import { isDisguise, isListedDisguise } from "../rules/sightings";
import { publicAddresses } from "../rules/webrtc";
import { ServerClock } from "./clock";
import { Gatherer } from "./gatherer";
import { FamilyHosts, hostsOf } from "./hosts";
import { keepPace } from "./pace";
import {
  type Lane,
  newRecord,
  notePlace,
  noteRead,
  noteRound,
  noteSighting,
  noteSubnet,
  roundMs,
  type Track,
  type WatchRecord,
} from "./record";
import { Stopwatch } from "./stopwatch";

/** A visit tells 64 names apart for each resolver. */
const namesPerVisit = 50;
/** A visit holds 128 resolvers, and a large one asks from a new address for almost every query. */
const sightingsPerVisit = 64;
/** For a request and for a gathering. It bounds how many hang at once. */
const probeTimeoutMs = 4000;
/** How long a resolver may go on retrying a name after its visit was replaced. */
const trailingMs = 10_000;
/** It covers the error between the two clocks, and the time that another node takes to tell of a loss. */
const lossMarginMs = 2000;
/** After a stop, for the server to tell what it saw before. */
const lastReadMs = 3000;
/** As an origin, it stands for the page's own. */
const ownOrigin = "";

const lanesByService: Record<string, Lane> = { http: "https", stun: "webrtc", dns: "dns" };

interface Visit {
  plan: Plan;
  lookups: number;
  /** Whether the server has, or will soon have, no room for more sources under it. */
  crowded: boolean;
  /** When it came into use, and when another did. */
  adopted: number;
  replaced?: number;
  /** The arrivals that are in the record. Each is dated once, since the estimate of the server's clock moves. */
  absorbed: Set<string>;
}

export class Watcher {
  /** Why the server turns the probes down, while it does. */
  refusal: string | undefined;

  private readonly growing = newRecord(new Date());
  private frozen: WatchRecord | undefined;
  private stoppedAt = Number.POSITIVE_INFINITY;
  private readonly stopwatch = new Stopwatch();
  private readonly serverClock = new ServerClock();
  private readonly gatherer: Gatherer;
  private readonly families: FamilyHosts[];
  private readonly profiles = new Map<string, Profile>();
  /** What is under way, and is not to be started twice. */
  private readonly busy = new Set<unknown>();
  private readonly halt: () => void;
  private visits: Visit[] = [];
  private rounds = 0;
  /** The page's own connection can hang long after an outage. Visits are then read where a probe last got through. */
  private readsElsewhere = false;
  private lastAnswered = ownOrigin;
  /** The probes that got no answer, and that have yet to be held against what the server dropped. */
  private unanswered: { sent: number; ended: number }[] = [];

  /** Starts at once, under a first visit. */
  constructor(
    plan: Plan,
    private readonly targets: WatchData,
    private readonly treatAsPublic: string[],
    private readonly changed: () => void,
  ) {
    this.gatherer = new Gatherer(targets);
    const hosts = hostsOf(targets, () => this.now());
    this.families = Object.values(hosts).filter((each) => each !== undefined);
    // The page's own host may be the only way to a version that has no host by itself. The browser chooses the version there.
    if (plan.paths.some((path) => !path.http) || this.families.length === 0) {
      this.families.push(new FamilyHosts(ownOrigin, undefined, () => this.now()));
    }
    const lacking = ([4, 6] as const).filter((version) => !hosts[version]);
    if (lacking.length > 0) this.growing.lacksVersions = lacking;
    if (plan.no_zone) this.growing.lacksDNS = true;
    this.adopt(plan);
    this.halt = keepPace(roundMs, () => this.round());
    this.round();
  }

  get record(): WatchRecord {
    return this.frozen ?? this.growing;
  }

  /** Nothing that arrives after the call counts, and once it has returned the record never changes. */
  async stop(): Promise<void> {
    this.halt();
    this.stoppedAt = this.now();
    noteRound(this.growing, this.stoppedAt);
    const origins = [ownOrigin, this.lastAnswered];
    const reads = this.visits.map((visit) => Promise.any(origins.map((origin) => this.read(visit, origin))));
    const finished = Promise.allSettled(reads).then(() => this.identify());
    await succeeds(finished, lastReadMs);
    this.frozen = structuredClone(this.growing);
  }

  private now(): number {
    return this.stopwatch.now();
  }

  private adopt(plan: Plan): void {
    const now = this.now();
    for (const visit of this.visits) visit.replaced ??= now;
    this.visits.unshift({ plan, lookups: 0, crowded: false, adopted: now, absorbed: new Set() });
  }

  private once(key: unknown, task: () => Promise<unknown>): void {
    if (this.busy.has(key)) return;
    this.busy.add(key);
    void task().finally(() => this.busy.delete(key));
  }

  private round(): void {
    noteRound(this.growing, this.now());
    const [visit] = this.visits;
    if (!visit || visit.replaced !== undefined || visit.crowded || visit.lookups >= namesPerVisit) {
      this.once("renew", () => this.renew());
    }
    for (const hosts of this.families) {
      void this.probeFamily(hosts, hosts.usual);
      const spare = hosts.takeSpare();
      if (spare) void this.probeFamily(hosts, spare);
    }
    if (visit) this.resolve(visit);
    if (this.rounds++ % 2 === 0) {
      this.gather(visit?.plan.stun_token ?? "none");
      for (const each of this.visits) this.once(each, () => this.poll(each));
    }
    this.once("identify", () => this.identify());
    this.changed();
  }

  private async renew(): Promise<void> {
    try {
      const plan = await createVisit(() => {
        this.refusal = "The server is busy. The page keeps trying.";
      });
      this.adopt(plan);
      this.refusal = undefined;
    } catch (error) {
      if (!(error instanceof Refusal)) return;
      this.refusal = error.message;
      if (error.status === 503) this.growing.unrecorded ??= this.now();
      await sleep(probeTimeoutMs);
    }
  }

  private see(lane: Lane, source: Source, time: number): Track | undefined {
    if (time > this.stoppedAt) return undefined;
    notePlace(this.growing, source);
    const { address, version, network } = source;
    return noteSighting(this.growing, lane, { address, version, network }, time);
  }

  private async request(origin: string): Promise<boolean> {
    const sent = this.now();
    const seen = await readExit(origin, probeTimeoutMs).catch((error: unknown) => {
      // A probe that a busy server turned down did get out, by a path that nobody noted.
      if (isUnavailable(error)) this.growing.unrecorded ??= this.now();
      return undefined;
    });
    // By the time of the answer: a request that hung went out by the path that came back.
    if (seen) this.see("https", seen, this.now());
    else this.unanswered.push({ sent, ended: this.now() });
    return seen !== undefined;
  }

  private async probeFamily(hosts: FamilyHosts, origin: string): Promise<void> {
    if (!(await this.request(origin))) return;
    hosts.noteAnswer(origin);
    // A family that has never answered needs its spares too: that is where a VPN that blocks IPv6 leaks.
    for (const each of this.families) each.lookAhead();
    this.lastAnswered = origin;
  }

  /** It is an HTTPS probe too, in whichever family the browser prefers. */
  private resolve(visit: Visit): void {
    const token = visit.plan.dns_names[0]?.split("-")[0];
    const label = `${token}-${visit.lookups++}`;
    if (this.targets.dns_origin) void this.request(this.targets.dns_origin.replace("*", label));
  }

  private gather(token: string): void {
    const end = this.gatherer.start(token, {
      found: (candidate) => {
        this.growing.webRTC = "offered";
        for (const source of publicAddresses([readCandidate(candidate)], this.treatAsPublic)) {
          this.see("webrtc", source, this.now());
        }
      },
      ended: (complete) => {
        if (complete) this.growing.webRTC ??= "restricted";
      },
    });
    if (end) setTimeout(end, probeTimeoutMs);
    else if (this.targets.stun.length > 0) this.growing.webRTC ??= "restricted";
  }

  private async poll(visit: Visit): Promise<void> {
    const asked = this.now();
    const elsewhere = this.readsElsewhere;
    let over: boolean;
    try {
      await this.read(visit, elsewhere ? this.lastAnswered : ownOrigin);
      over = asked - (visit.replaced ?? asked) > trailingMs;
    } catch (error) {
      if (isUnavailable(error)) this.growing.unrecorded ??= asked;
      // It has expired, in a long sleep or outage, or the server has lost it.
      over = error instanceof Refusal && !error.isBusy;
      if (!over) this.readsElsewhere = !elsewhere;
    }
    if (over) this.visits = this.visits.filter((other) => other !== visit);
  }

  /** The server also knows of probes whose answers never came back. */
  private async read(visit: Visit, origin: string): Promise<void> {
    const asked = this.now();
    const { time, sightings, roles, reachable, truncated, interrupted, last_loss } = await readSightings(
      origin,
      visit.plan.id,
      probeTimeoutMs,
    );
    this.serverClock.compare(asked, time, this.now());
    for (const sighting of sightings) this.absorb(visit, sighting);
    Object.assign(this.growing.roles, roles);
    this.growing.reachable = [...new Set([...this.growing.reachable, ...reachable])];
    // An interrupted visit counts as truncated too, but a new one would be no better.
    visit.crowded = sightings.length >= sightingsPerVisit || (truncated && !interrupted);
    if (interrupted) this.growing.unrecorded ??= asked;
    this.allowForLosses(last_loss, asked);
    if (!truncated) noteRead(this.growing, [visit.adopted, Math.min(asked, visit.replaced ?? asked)]);
  }

  /** A probe that a full server dropped looks like one that a kill switch blocked, although it did get out. */
  private allowForLosses(lastLoss: number | undefined, asked: number): void {
    const lostAt = lastLoss ? this.serverClock.toDevice(lastLoss) : Number.NEGATIVE_INFINITY;
    this.growing.unrecorded ??= this.unanswered.find(({ sent }) => sent <= lostAt + lossMarginMs)?.sent;
    this.unanswered = this.unanswered.filter(({ ended }) => ended + lossMarginMs > asked);
  }

  private absorb(visit: Visit, { service, source, client_subnet: subnet, times }: Sighting): void {
    const lane = lanesByService[service];
    if (!lane) return;
    for (const arrival of times) {
      const key = `${service} ${source.address} ${subnet?.prefix} ${arrival}`;
      if (visit.absorbed.has(key)) continue;
      visit.absorbed.add(key);
      // Whatever either clock did meanwhile, it arrived during the visit and before now.
      const time = Math.min(Math.max(this.serverClock.toDevice(arrival), visit.adopted), this.now());
      const track = this.see(lane, source, time);
      if (track && subnet) noteSubnet(track, subnet, time);
    }
  }

  /** Finds each exit's operator and kind. Of an address that the server may not have seen, only the network is sent. */
  private async identify(): Promise<void> {
    const { tracks, disguises, dataCentres, roles } = this.growing;
    for (const { name: address, sources } of tracks.filter(({ lane }) => lane !== "dns")) {
      const seen = tracks.some((track) => track.lane === "https" && track.name === address);
      const asked = seen ? address : networkOf(address);
      const profile = this.profiles.get(asked) ?? (await lookUp(asked, { reverseDNS: false }).catch(() => undefined));
      if (!profile) return;
      this.profiles.set(asked, profile);
      sources[0].network = profile.network;
      notePlace(this.growing, profile);
      if (isDisguise(profile) && !disguises.includes(address)) {
        disguises.push(address);
        if (!isListedDisguise(profile)) dataCentres.push(address);
      }
      if (profile.classification.verdict === "home_or_mobile") roles[address] = "provider";
    }
  }
}
