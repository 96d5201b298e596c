// The torrent test's answer in everyday words.
import { type Answer, exposed, hidden, notTested, possiblyExposed, testing } from "../rules/answer";
import { type Finding, gravest, isAlarm } from "../rules/finding";
import { findingsOf } from "./judge";
import type { TorrentState } from "./state";

export interface TorrentAnswer extends Answer {
  detail: string;
}

export const cannotTell: Answer = { word: "Cannot tell", colour: "agreeing" };
const notFullyTested: Answer = { word: "Not fully tested", colour: "unknown" };

export function hasAnnounces({ report }: TorrentState): boolean {
  return (report?.torrent_sources.length ?? 0) > 0;
}

export function answerOf(state: TorrentState): TorrentAnswer {
  const { failure, hasEnded, isQuiet } = state;
  if (!hasAnnounces(state)) {
    const waiting = hasEnded
      ? "The link ran out before this page saw a torrent client use it."
      : "Waiting for your torrent client.";
    return { ...notTested, detail: failure ?? waiting };
  }
  const findings = findingsOf(state);
  const worst = gravest(findings);
  if (worst === "leak") return { ...exposed, detail: "Whoever shares a torrent with you can find your connection." };
  if (isAlarm(worst)) return { ...possiblyExposed, detail: "Your torrent client may be going around your VPN." };
  if (failure) return { ...notFullyTested, detail: `${failure} Something may be missing.` };
  if (!isQuiet && hasEnded) return { ...notFullyTested, detail: "The link ran out before your client had finished." };
  if (!isQuiet) return { ...testing, detail: "Your client has answered. Its other paths get a few more seconds." };
  if (findings.some((finding) => answerTo(finding) === cannotTell)) {
    return { ...cannotTell, detail: "The page does not know whether this address is a VPN’s." };
  }
  if (worst === "unknown" || !findings.some(({ status }) => status === "consistent")) {
    return { ...notFullyTested, detail: "What was tested comes out at a VPN, but not everything was." };
  }
  return { ...hidden, detail: "Trackers, which introduce you to other people, see only your VPN." };
}

/** The word for one finding's line. */
export function answerTo({ status, subject }: Finding): Answer {
  if (status === "leak") return exposed;
  if (isAlarm(status)) return possiblyExposed;
  if (status === "unknown") return subject ? cannotTell : notTested;
  return status === "consistent" ? hidden : { word: "Not used", colour: "informational" };
}
