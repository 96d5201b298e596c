// Runs the network probes in order. What only the device knows is measured elsewhere, and never read here.
import { askOutside, createVisit, explain, isUnavailable, lookUp, readVisit } from "./api/client";
import type { OutsideOffer, OutsideReport, Plan } from "./api/types.gen";
import { probeDNS } from "./probes/dns";
import { probeLargePackets } from "./probes/packets";
import { probeQUIC } from "./probes/quic";
import { browserRefusesQUIC, deviceRefusesIPv6 } from "./probes/refusal";
import { awaitEndOfHTTP3, noteHTTP3, outlastHTTP3 } from "./probes/settle";
import { succeeds } from "./probes/wait";
import { probeRoundTrip, probeWeb } from "./probes/web";
import { iceServers, probeWebRTC } from "./probes/webrtc";
import { networkOf } from "./rules/address";
import { interruption } from "./rules/finding";
import type { Source } from "./rules/relation";
import { isPublic, webEndpoints } from "./rules/sightings";
import { publicAddresses } from "./rules/webrtc";
import type { Store, Test } from "./state";

/** How long one IP version's QUIC result waits for the other's, so that one read of the report brings both. */
const stragglerMs = 500;

export class Run {
  /** The latest read of the report. Reads queue behind it, so an old answer never replaces a new one. */
  private reading: Promise<void> = Promise.resolve();
  /** Whether that read has yet to be sent. It will then hold all that has happened so far, and needs no other behind it. */
  private readIsQueued = false;
  /** Why the server could not do its part. The probes took another course then, so a later report does not undo it. */
  private outage: string | undefined;
  private usedHTTP3 = false;

  constructor(private readonly store: Store) {}

  async start(): Promise<void> {
    await outlastHTTP3();
    let plan: Plan;
    try {
      plan = await createVisit(() => this.store.update({ isWaiting: true }));
    } catch (error) {
      this.giveUp(error, "vpn");
      await this.classify(); // which needs no visit
      return;
    }
    this.store.update({ plan, isWaiting: false });
    // A test ends only once the report holds all that it caused.
    const test = async (name: Test, probe: () => Promise<void>): Promise<void> => {
      if (!this.store.state.running.includes(name)) return;
      await probe();
      await this.refresh(plan);
      this.store.finish(name);
    };
    // Both web addresses come first. A comparison with only one would raise false alarms,
    // and a browser with a QUIC connection at hand might send these requests over it.
    const web = test("web", () => this.web(plan));
    await Promise.all([
      test("dns", () => this.dns(plan)),
      test("webrtc", () => this.webRTC(iceServers(plan))),
      web.then(() => test("quic", () => this.quic(plan))),
      web.then(() => this.classify()),
    ]);
    // Any request may have gone over the QUIC connection, so it counts as in use until the last test has ended.
    if (this.usedHTTP3) noteHTTP3(Date.now());
    // This may stall a connection, so it comes after every test, and nothing waits for it.
    void this.largePackets();
  }

  private async largePackets(): Promise<void> {
    await awaitEndOfHTTP3(); // QUIC finds a packet size that fits, and would hide a black hole.
    this.store.update({ largePackets: await probeLargePackets(this.store.state) });
  }

  /** Asks the offered public services, from the server's process and from the browser. */
  async testOutside({ stun }: OutsideOffer): Promise<void> {
    const running: Test[] = [...this.store.state.running, "web", "webrtc", "dns", "vpn"];
    this.store.update({ running, askedOutside: true, failure: undefined, outside: undefined });
    this.store.update({ profiles: [], candidates: [], exposed: [], gathering: undefined });
    let outside: OutsideReport;
    try {
      outside = await askOutside();
    } catch (error) {
      this.giveUp(error);
      return;
    }
    this.store.update({ outside });
    this.store.finish("web");
    this.store.finish("dns");
    // Firefox uses one address of a name, and would leave a family untested. So the browser gets the addresses.
    const answered = outside.attempts.flatMap(({ server }) => server ?? []);
    const urls = (answered.length > 0 ? answered : stun).map((server) => `stun:${server}`);
    await Promise.all([this.classify(), this.webRTC([{ urls }]).then(() => this.store.finish("webrtc"))]);
  }

  private giveUp(error: unknown, except?: Test): void {
    this.store.update({
      failure: explain(error),
      isWaiting: false,
      running: this.store.state.running.filter((test) => test === "device" || test === except),
    });
  }

  private readonly noteOutage = (error: unknown): void => {
    if (isUnavailable(error)) this.outage ??= error.message;
  };

  private refresh(plan: Plan): Promise<void> {
    if (this.readIsQueued) return this.reading;
    this.readIsQueued = true;
    this.reading = this.reading
      .then(() => {
        this.readIsQueued = false;
        return readVisit(plan.id);
      })
      .then(
        (report) => this.store.update({ report, failure: this.outage ?? interruption(report) }),
        (error: unknown) => {
          this.noteOutage(error);
          this.store.update({ failure: explain(error) });
        },
      );
    return this.reading;
  }

  private async web(plan: Plan): Promise<void> {
    // This one goes first, or the browser might reuse a connection that had no choice of family.
    this.store.update({ dualStack: await probeWeb(plan.dual_stack, this.noteOutage) });
    await Promise.all(
      plan.paths.map(async (path) => {
        const connection = await probeWeb(path.http, this.noteOutage);
        if (connection) this.store.update({ connections: [...this.store.state.connections, connection] });
      }),
    );
    // Only the QUIC test can tell why IPv6 is silent, so a page that left it out needs it after all.
    const { connections, running } = this.store.state;
    const offersIPv6 = plan.paths.some((path) => path.webtransport_by_address);
    if (offersIPv6 && !connections.some(({ ip }) => ip.version === 6) && !running.includes("quic")) {
      this.store.update({ running: [...running, "quic"] });
    }
  }

  private async classify(): Promise<void> {
    const addresses = webEndpoints(this.store.state).filter(isPublic);
    const [roundTripMs, ...profiles] = await Promise.all([
      isPublic(this.store.state.page.connection.ip) ? probeRoundTrip() : undefined,
      ...addresses.map(({ address }) => lookUp(address, { reverseDNS: true }).catch(() => undefined)),
    ]);
    this.store.update({ roundTripMs, profiles: profiles.filter((profile) => profile !== undefined) });
    this.store.finish("vpn");
  }

  private async quic(plan: Plan): Promise<void> {
    this.usedHTTP3 = plan.paths.some((path) => path.http3);
    if (this.usedHTTP3) noteHTTP3(Number.POSITIVE_INFINITY);
    const probes = plan.paths.map((path) => probeQUIC(path, plan.webtransport_certificate_hashes));
    if (probes.length > 1) {
      // If one IP version keeps the test waiting, what the other found is shown meanwhile.
      await Promise.race(probes);
      if (!(await succeeds(Promise.all(probes), stragglerMs))) await this.refresh(plan);
    }
    const attempts = await Promise.all(probes);
    const ipv6IsSilent = !this.store.state.connections.some(({ ip }) => ip.version === 6);
    if (ipv6IsSilent && attempts.some(({ byAddress }) => byAddress === "refused")) {
      this.store.update({ ipv6Refused: await deviceRefusesIPv6(plan) });
    }
    this.store.update({ quicRestricted: await browserRefusesQUIC(plan, attempts, this.store.state.page.agent) });
  }

  private async dns(plan: Plan): Promise<void> {
    if (plan.dns_names.length === 0) return;
    const poll = async (): Promise<boolean> => {
      await this.refresh(plan);
      return (this.store.state.report?.resolvers.length ?? 0) > 0;
    };
    await probeDNS(plan, poll, (lookups) => this.store.update({ lookups }));
  }

  private async webRTC(servers: RTCIceServer[]): Promise<void> {
    const lookups = new Map<string, Promise<void>>();
    const gathering = await probeWebRTC(servers, (candidate) => {
      this.store.update({ candidates: [...this.store.state.candidates, candidate] });
      for (const source of publicAddresses([candidate], this.store.state.page.treat_as_public)) {
        const reported = candidate.type === "srflx" && source.address === candidate.address;
        if (!lookups.has(source.address)) lookups.set(source.address, this.expose(source, reported));
      }
    });
    await Promise.all(lookups.values());
    this.store.update({ gathering });
  }

  /** Finds a candidate's operator. An address that no STUN server reported may be new to ours, which gets only its network. */
  private async expose(source: Source, reported: boolean): Promise<void> {
    const asked = reported ? source.address : networkOf(source.address);
    const endpoint = await lookUp(asked, { reverseDNS: false }).catch(() => undefined);
    const exposed = [
      ...this.store.state.exposed,
      { ...source, network: endpoint?.network, location: endpoint?.location },
    ];
    this.store.update({ exposed: exposed.sort((a, b) => a.version - b.version) });
  }
}
