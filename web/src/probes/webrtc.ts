import type { Plan } from "../api/types.gen";
import { type Candidate, readCandidate } from "../rules/candidate";
import { succeeds } from "./wait";

/** Gathering takes a few round trips, but Chromium keeps trying a blocked STUN server for 40 s. */
const gatherTimeoutMs = 6000;

export type Gathering = "complete" | "timed_out" | "unsupported" | "failed";

export function iceServers(plan: Plan): RTCIceServer[] {
  if (plan.stun_urls.length === 0) return [];
  // The TURN entry relays nothing: its user name tells our server whose STUN traffic this is.
  return [{ urls: plan.stun_urls }, { urls: plan.turn_urls, username: plan.stun_token, credential: "none" }];
}

/** Gathers ICE candidates for a data channel, which asks for no permission. */
export async function probeWebRTC(servers: RTCIceServer[], found: (candidate: Candidate) => void): Promise<Gathering> {
  if (typeof globalThis.RTCPeerConnection !== "function") return "unsupported";
  let peer: RTCPeerConnection | undefined;
  try {
    const connection = new RTCPeerConnection({ iceServers: servers });
    peer = connection;
    const gathered = new Promise<void>((resolve) => {
      connection.onicecandidate = ({ candidate }) => {
        if (!candidate) resolve();
        else if (candidate.candidate) found(readCandidate(candidate)); // an empty one only ends a generation
      };
    });
    connection.createDataChannel("dyetrace");
    const offered = connection.createOffer().then((offer) => connection.setLocalDescription(offer));
    if (!(await succeeds(offered, gatherTimeoutMs))) return "failed";
    return (await succeeds(gathered, gatherTimeoutMs)) ? "complete" : "timed_out";
  } catch {
    return "failed";
  } finally {
    peer?.close?.(); // a blocking extension's stand-in may have no methods
  }
}
