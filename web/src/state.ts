import type { Connection, PageData, Plan, Report } from "./api/types.gen";
import type { Lookups } from "./probes/dns";
import type { Gathering } from "./probes/webrtc";
import type { Candidate } from "./rules/candidate";
import type { Source } from "./rules/relation";

export type Test = "web" | "webrtc" | "dns" | "quic";

/** Everything collected so far. Probes add to it; rules and views only read it. */
export interface State {
  page: PageData;
  plan?: Plan;
  report?: Report;
  /** Why the report is missing, or lacks what came last. */
  failure?: string;
  running: Test[];

  /** The connections made over one IP version each. */
  connections: Connection[];
  candidates: Candidate[];
  /** The candidates' public addresses, each added once its operator has been looked up. */
  exposed: Source[];
  gathering?: Gathering;
  lookups: Lookups;
}

export function initialState(page: PageData): State {
  return {
    page,
    running: ["web", "webrtc", "dns", "quic"],
    connections: [],
    candidates: [],
    exposed: [],
    lookups: { methods: [], names: 0 },
  };
}
