import { succeeds } from "./wait";

/** A handshake takes a round trip or two; this is reached only where UDP is dropped. */
export const sessionTimeoutMs = 4000;

export interface Session {
  url: string;
  hashes: string[];
}

export async function reachByWebTransport({ url, hashes }: Session): Promise<boolean> {
  try {
    const session = new WebTransport(url, {
      serverCertificateHashes: hashes.map((hash) => ({
        algorithm: "sha-256",
        value: Uint8Array.from(hash.match(/../g) ?? [], (byte) => Number.parseInt(byte, 16)),
      })),
    });
    session.closed.catch(() => undefined); // `ready` tells of the same failure
    const opened = await succeeds(session.ready, sessionTimeoutMs);
    try {
      session.close();
    } catch {
      // Firefox refuses to close a session that is still connecting.
    }
    return opened;
  } catch {
    return false; // there is no WebTransport, or a policy forbids it
  }
}
