import type { Plan, Report } from "../api/types.gen";
import type { Baseline } from "../rules/baseline";

/** Everything that the torrent test has collected. */
export interface TorrentState {
  plan?: Plan;
  report?: Report;
  baseline?: Baseline;
  /** Whether no announce has been new for long enough to trust a good result. */
  isQuiet: boolean;
  /** Whether the server has forgotten the visit. */
  hasEnded: boolean;
  /** Why the report is missing, or lacks what came last. */
  failure?: string;
}
