// Runs the probes in order, and keeps the state.
import { createVisit, explain, lookUp, readVisit } from "./api/client";
import type { Plan } from "./api/types.gen";
import { probeDNS } from "./probes/dns";
import { probeQUIC } from "./probes/quic";
import { probeWeb } from "./probes/web";
import { probeWebRTC } from "./probes/webrtc";
import { formatAddress, mask, parseAddress } from "./rules/address";
import type { Source } from "./rules/relation";
import { publicAddresses } from "./rules/webrtc";
import type { State, Test } from "./state";

export class Run {
  /** The latest read of the report. Reads queue behind it, so an old answer never replaces a new one. */
  private reading: Promise<void> = Promise.resolve();

  constructor(
    private state: State,
    private readonly changed: (state: State) => void,
  ) {}

  async start(): Promise<void> {
    let plan: Plan;
    try {
      plan = await createVisit();
    } catch (error) {
      this.update({ failure: explain(error), running: [] });
      return;
    }
    this.update({ plan });
    // Both web addresses come first. A comparison with only one would raise false alarms,
    // and a browser with a QUIC connection at hand might send these requests over it.
    const web = this.test("web", plan, () => this.web(plan));
    await Promise.all([
      this.test("dns", plan, () => this.dns(plan)),
      this.test("webrtc", plan, () => this.webRTC(plan)),
      this.test("quic", plan, () => web.then(() => this.quic(plan))),
    ]);
  }

  private update(change: Partial<State>): void {
    this.state = { ...this.state, ...change };
    this.changed(this.state);
  }

  /** A test ends only once the report holds all that it caused. */
  private async test(test: Test, plan: Plan, probe: () => Promise<void>): Promise<void> {
    await probe();
    await this.refresh(plan);
    this.update({ running: this.state.running.filter((other) => other !== test) });
  }

  private refresh(plan: Plan): Promise<void> {
    this.reading = this.reading
      .then(() => readVisit(plan.id))
      .then(
        (report) => this.update({ report, failure: undefined }),
        (error: unknown) => this.update({ failure: explain(error) }),
      );
    return this.reading;
  }

  private async web(plan: Plan): Promise<void> {
    await Promise.all(
      plan.paths.map(async (path) => {
        const connection = await probeWeb(path);
        if (connection) this.update({ connections: [...this.state.connections, connection] });
      }),
    );
  }

  private async quic(plan: Plan): Promise<void> {
    await Promise.all(
      plan.paths.map((path) => probeQUIC(path, plan.webtransport_certificate_hashes).then(() => this.refresh(plan))),
    );
  }

  private async dns(plan: Plan): Promise<void> {
    if (plan.dns_names.length === 0) return;
    const poll = async (): Promise<boolean> => {
      await this.refresh(plan);
      return (this.state.report?.resolvers.length ?? 0) > 0;
    };
    await probeDNS(plan, poll, (lookups) => this.update({ lookups }));
  }

  private async webRTC(plan: Plan): Promise<void> {
    const lookups = new Map<string, Promise<void>>();
    const gathering = await probeWebRTC(plan, (candidate) => {
      this.update({ candidates: [...this.state.candidates, candidate] });
      for (const source of publicAddresses([candidate], this.state.page.treat_as_public)) {
        if (!lookups.has(source.address))
          lookups.set(
            source.address,
            this.expose(source, candidate.type === "srflx" && source.address === candidate.address),
          );
      }
    });
    await Promise.all(lookups.values());
    this.update({ gathering });
  }

  /**
   * Finds a candidate's operator. Unless our STUN server reported the address, the server may not know it,
   * and is asked only about its /24 or /48: networks are not announced in smaller pieces.
   */
  private async expose(source: Source, serverKnowsIt: boolean): Promise<void> {
    const address = parseAddress(source.address);
    const asked = serverKnowsIt || !address ? source.address : formatAddress(mask(address, 24, 48));
    const endpoint = await lookUp(asked).catch(() => undefined);
    this.update({ exposed: [...this.state.exposed, { ...source, network: endpoint?.network }] });
  }
}
