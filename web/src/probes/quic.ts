import { addConnectionBriefly } from "../api/client";
import type { Path } from "../api/types.gen";
import { openSession, type Session, type SessionEnd, sessionTimeoutMs } from "./session";
import { sleep, succeeds } from "./wait";
import { startWorker } from "./worker";

/** A browser learns of HTTP/3 from DNS or from the first answer, and connects in the background. */
const http3PausesMs = [0, 50, 200, 600];

export interface QUICAttempt {
  /** Whether every request to the host that offers HTTP/3 was answered, and over TCP. */
  stayedOnTCP: boolean;
  /** How the last session to one of the server's names ended, if it came to one. */
  byName?: SessionEnd;
  /** The same for the server's bare address. */
  byAddress?: SessionEnd;
}

/** Makes one QUIC connection, which the server records: by HTTP/3 if the browser will, else by WebTransport. */
export async function probeQUIC(path: Path, hashes: string[]): Promise<QUICAttempt> {
  const version = path.http3 ? await tryHTTP3(path.http3) : undefined;
  if (version === http3) return { stayedOnTCP: false };
  const tryNames = async (): Promise<SessionEnd | undefined> => {
    let end: SessionEnd | undefined;
    for (const url of path.webtransport) {
      end = await openSession({ url, hashes });
      if (end === "opened") break;
    }
    return end;
  };
  const url = path.webtransport_by_address;
  const [byAddress, byName] = await Promise.all([url ? openFromWorker({ url, hashes }) : undefined, tryNames()]);
  return { stayedOnTCP: version !== undefined, byName, byAddress };
}

export function hasWebTransport(): boolean {
  return "WebTransport" in globalThis;
}

const http3 = "HTTP/3.0";

/** Returns the HTTP version of the last request, or undefined if it failed. */
async function tryHTTP3(url: string): Promise<string | undefined> {
  let version: string | undefined;
  for (const pause of http3PausesMs) {
    await sleep(pause);
    version = await addConnectionBriefly(url).catch(() => undefined);
    if (!version || version === http3) break;
  }
  return version;
}

export async function openFromWorker(session: Session): Promise<SessionEnd> {
  let worker: Worker | undefined;
  try {
    const started = startWorker();
    worker = started;
    started.postMessage(session);
    const answered = new Promise<SessionEnd>((resolve, reject) => {
      started.onmessage = ({ data }: MessageEvent<SessionEnd>) => resolve(data);
      started.onerror = reject;
    });
    return (await succeeds(answered, 2 * sessionTimeoutMs)) ? await answered : "failed";
  } catch {
    return "failed"; // there are no workers, or a policy forbids them
  } finally {
    worker?.terminate();
  }
}
