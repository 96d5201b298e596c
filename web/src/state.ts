import type { Audit, Connection, OutsideReport, PageData, Plan, Profile, Report } from "./api/types.gen";
import type { Device } from "./device/measure";
import type { Lookups } from "./probes/dns";
import type { LargePackets } from "./probes/packets";
import type { Gathering } from "./probes/webrtc";
import type { Baseline } from "./rules/baseline";
import type { Candidate } from "./rules/candidate";
import type { Source } from "./rules/relation";

export type Test = "web" | "webrtc" | "dns" | "quic" | "vpn" | "device";

/** Everything collected so far. Probes add to it; rules and views only read it. */
export interface State {
  page: PageData;
  plan?: Plan;
  report?: Report;
  /** What public services saw. Once there, it takes the place of the report's loopback addresses. */
  outside?: OutsideReport;
  /** The audit of this computer, or why there is none. It is undefined until the answer has come. */
  audit?: Audit | string;
  /** Whether "Test my real connection" has been pressed. */
  askedOutside: boolean;
  /** Why the report is missing, or lacks what came last. */
  failure?: string;
  /** Set while the server is too busy to begin the visit. */
  isWaiting?: boolean;
  running: Test[];

  /** The connections made over one IP version each, and the one where the browser chose. */
  connections: Connection[];
  dualStack?: Connection;
  /** Set once the device is known to refuse every IPv6 destination. */
  ipv6Refused?: boolean;
  /** Set once the browser is known to make no QUIC connection to any site. */
  quicRestricted?: boolean;
  /** What became of large packets over IPv6. It comes after the last test, and is part of no verdict. */
  largePackets?: LargePackets;
  /** The shortest time that a request took, as the page sees it. */
  roundTripMs?: number;
  profiles: Profile[];

  candidates: Candidate[];
  /** The candidates' public addresses, each added once its operator has been looked up. */
  exposed: Source[];
  gathering?: Gathering;
  lookups: Lookups;

  device?: Device;
  baseline?: Baseline | "unreadable";
  /** How far a wish to remember this network has come. A doubt waits for the visitor's answer. */
  remembering?: "measuring" | { doubt: string } | { failure: string };
}

export function initialState(page: PageData): State {
  return {
    page,
    askedOutside: false,
    running: ["web", "webrtc", "dns", "quic", "vpn", "device"],
    connections: [],
    profiles: [],
    candidates: [],
    exposed: [],
    lookups: { methods: [], names: 0 },
  };
}

export class Store {
  constructor(
    public state: State,
    private readonly changed: (state: State) => void,
  ) {}

  update(change: Partial<State>): void {
    this.state = { ...this.state, ...change };
    this.changed(this.state);
  }

  finish(test: Test): void {
    this.update({ running: this.state.running.filter((other) => other !== test) });
  }
}
