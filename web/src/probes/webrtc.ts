import type { Plan } from "../api/types.gen";
import { type Candidate, readCandidate } from "../rules/candidate";
import { sleep } from "./wait";

/** Gathering takes a few round trips, but Chromium keeps trying a blocked STUN server for 40 s. */
const gatherTimeoutMs = 6000;

/**
 * "restricted" and "unsupported" are the browser's own choice, which holds for every site.
 * "timed_out" and "failed" say nothing about what another site would get.
 */
export type Gathering = "complete" | "restricted" | "unsupported" | "timed_out" | "failed";

export function iceServers(plan: Plan): RTCIceServer[] {
  if (plan.stun_urls.length === 0) return [];
  // The TURN entry relays nothing: its user name tells our server whose STUN traffic this is.
  return [{ urls: plan.stun_urls }, { urls: plan.turn_urls, username: plan.stun_token, credential: "none" }];
}

/** Gathers ICE candidates for a data channel, which asks for no permission. */
export async function probeWebRTC(servers: RTCIceServer[], found: (candidate: Candidate) => void): Promise<Gathering> {
  const inPage = await gather(globalThis.RTCPeerConnection, servers, found);
  if (inPage === "complete" || inPage === "timed_out") return inPage;
  // Some extensions block WebRTC only in the page itself. Any site can get around them with an empty frame.
  const frame = Object.assign(document.createElement("iframe"), { hidden: true });
  document.body.append(frame);
  try {
    return await gather((frame.contentWindow as typeof window | null)?.RTCPeerConnection, servers, found);
  } catch {
    return "failed"; // The browser does not let the page reach into the frame.
  } finally {
    frame.remove();
  }
}

async function gather(
  Connection: typeof RTCPeerConnection | undefined,
  servers: RTCIceServer[],
  found: (candidate: Candidate) => void,
): Promise<Gathering> {
  if (typeof Connection !== "function") return "unsupported";
  let peer: RTCPeerConnection | undefined;
  try {
    const connection = new Connection({ iceServers: servers });
    peer = connection;
    // A browser that may use the network either offers a candidate, or reports that a server did not answer.
    let hasTried = false;
    connection.onicecandidateerror = () => {
      hasTried = true;
    };
    const ended = new Promise<void>((resolve) => {
      connection.onicecandidate = ({ candidate: fields }) => {
        if (!fields) resolve();
        if (!fields?.candidate) return; // An empty one only ends a generation.
        hasTried = true;
        found(readCandidate(fields));
      };
      // Firefox gives up like this when it may use no network at all.
      connection.oniceconnectionstatechange = () => connection.iceConnectionState === "failed" && resolve();
    });
    connection.createDataChannel("dyetrace");
    const gathered = connection
      .createOffer()
      .then((offer) => connection.setLocalDescription(offer))
      .then(() => ended)
      .then((): Gathering => (hasTried || servers.length === 0 ? "complete" : "restricted"));
    return await Promise.race([gathered, sleep(gatherTimeoutMs).then((): Gathering => "timed_out")]);
  } catch {
    return "failed";
  } finally {
    peer?.close?.(); // A blocking extension's stand-in may have no methods.
  }
}
