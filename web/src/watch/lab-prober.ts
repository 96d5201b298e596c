// Sends the probes that a lab has ordered, and reports each.
import type { WatchData } from "../api/types.gen";
import { Gatherer } from "./gatherer";
import { type FamilyHosts, hostsOf } from "./hosts";
import type { Orders, Report } from "./relay";

/** PageEvery in internal/api/evidence. */
export const beatMs = 100;
/** Three round trips through a distant VPN server. It also bounds the requests that hang at once. */
const requestTimeoutMs = 2000;
/** In beats. A gathering needs two round trips; only the first under each order runs to its end. */
const gatherEvery = 2;
const gatherFor = 15;
/** In beats. The other probes stay with the usual host, which needs no new look-up. */
const spareEvery = 2;

interface Pending {
  serial: number;
  /** The beat at which to end it, if it has not ended by itself. */
  until: number;
  end: () => void;
}

export class LabProber {
  private orders: Orders = { serial: -1, first: 0, say: "" };
  private beats = 0;
  private sent = 0;
  private readonly pending = new Set<Pending>();
  private readonly gatherer: Gatherer;
  private readonly families: ReturnType<typeof hostsOf>;

  constructor(
    private readonly targets: WatchData,
    private readonly now: () => number,
    private readonly report: (report: Report) => void,
  ) {
    this.gatherer = new Gatherer(targets);
    this.families = hostsOf(targets, () => this.beats * beatMs);
  }

  get probing(): boolean {
    return this.orders.labels !== undefined;
  }

  /** The serial of its orders, once nothing under earlier ones is under way. */
  get settled(): number {
    return [...this.pending].some(({ serial }) => serial !== this.orders.serial) ? -1 : this.orders.serial;
  }

  follow(orders: Orders): void {
    if (orders.serial === this.orders.serial) return;
    // A gathering that stayed open would go on sending the old label, maybe after the VPN is rightly off.
    for (const pending of this.pending) pending.until = Math.min(pending.until, this.beats + gatherFor);
    this.orders = orders;
    this.sent = 0;
  }

  /** Reports all that is under way as it stands. */
  abandon(): void {
    for (const { end } of this.pending) end();
  }

  beat(mayProbe: boolean): void {
    this.beats++;
    for (const { until, end } of this.pending) if (until <= this.beats) end();
    const { labels, first } = this.orders;
    if (!labels || !mayProbe) return;
    const count = this.sent++;
    const label = (start: string, number = count): string => start + String(first + number).padStart(8, "0");
    this.probeFamily(this.families[4], label(labels.https4));
    this.probeFamily(this.families[6], label(labels.https6));
    const lookedUp = this.targets.dns_origin ?? this.targets.stand_in_origin;
    this.request(lookedUp?.replace("*", label(labels.dns)), label(labels.dns));
    if (count % gatherEvery === 0) this.gather(label(labels.turn, count / gatherEvery), count === 0);
  }

  private probeFamily(hosts: FamilyHosts | undefined, label: string): void {
    if (!hosts) return;
    const spare = this.beats % spareEvery === 0 ? hosts.takeSpare() : undefined;
    const origin = spare ?? hosts.usual;
    this.request(origin, label, () => {
      hosts.noteAnswer(origin);
      hosts.lookAhead();
    });
  }

  private request(origin: string | undefined, label: string, onAnswer?: () => void): void {
    if (!origin) return;
    const time = this.now();
    const end = (answered = false): void => {
      if (answered) onAnswer?.();
      if (this.pending.delete(pending)) {
        this.report({ type: "probe", label, time, text: answered ? "answered" : "no answer" });
      }
    };
    const pending = { serial: this.orders.serial, until: Number.POSITIVE_INFINITY, end };
    this.pending.add(pending);
    // Without credentials it cannot ride on the connection that loaded the page, which browsers keep in another pool.
    const signal = AbortSignal.timeout(requestTimeoutMs);
    fetch(`${origin}/api/v1/lab/dye/${label}`, { mode: "no-cors", credentials: "omit", signal }).then(
      () => end(true),
      () => end(false),
    );
  }

  private gather(label: string, toItsEnd: boolean): void {
    const time = this.now();
    const end = this.gatherer.start(
      label,
      {
        found: ({ candidate }) =>
          this.report({ type: "candidate", label, time: this.now(), text: candidate.replace(/ ufrag \S+/, "") }),
        ended: (complete) => {
          this.pending.delete(pending);
          if (complete) this.report({ type: "complete", label, time: this.now() });
        },
      },
      toItsEnd,
    );
    if (!end) return;
    const until = toItsEnd ? Number.POSITIVE_INFINITY : this.beats + gatherFor;
    const pending: Pending = { serial: this.orders.serial, until, end };
    this.pending.add(pending);
    this.report({ type: "gathering", label, time });
  }
}
