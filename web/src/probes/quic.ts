import { addConnection } from "../api/client";
import type { Path } from "../api/types.gen";
import { sleep, succeeds } from "./wait";

/** A browser learns of HTTP/3 from DNS or from the first answer, and connects in the background. */
const http3PausesMs = [0, 50, 200, 600];
/** A handshake takes a round trip or two; this is reached only where UDP is dropped. */
const sessionTimeoutMs = 4000;

/** Makes one QUIC connection, which the server records: by HTTP/3 if the browser will, else by WebTransport. */
export async function probeQUIC(path: Path, certificateHashes: string[]): Promise<void> {
  if (path.http3 && (await reachByHTTP3(path.http3))) return;
  for (const url of path.webtransport) {
    if (await reachByWebTransport(url, certificateHashes)) return;
  }
}

export function hasWebTransport(): boolean {
  return "WebTransport" in globalThis;
}

async function reachByHTTP3(url: string): Promise<boolean> {
  for (const pause of http3PausesMs) {
    await sleep(pause);
    const connection = await addConnection(url).catch(() => undefined);
    if (!connection) return false;
    if (connection.http.version === "HTTP/3.0") return true;
  }
  return false;
}

async function reachByWebTransport(url: string, hashes: string[]): Promise<boolean> {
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
