// Firefox may send a request for any of the site's hosts over an open HTTP/3 connection, and the server then
// sees no TCP. So a run that closely follows another waits until the server has dropped the idle connection.
// The time is kept in the tab's history entry, which outlasts a reload and which no other page can read.
import { sleep } from "./wait";

/** The server's idle timeout for QUIC, and a second more. */
const quietMs = 6000;

/** Notes when HTTP/3 was last in use: Infinity for as long as it is. */
export function noteHTTP3(lastUsed: number): void {
  history.replaceState({ ...history.state, lastUsed }, "");
}

function quietAt(): number {
  const lastUsed: unknown = history.state?.lastUsed;
  return typeof lastUsed === "number" ? lastUsed + quietMs : 0;
}

/** Waits until the server has dropped the HTTP/3 connection of a run that has ended. */
export async function awaitEndOfHTTP3(): Promise<void> {
  const remaining = quietAt() - Date.now();
  if (remaining > 0 && remaining <= quietMs) await sleep(remaining + 100);
}

/** Waits first, because the fingerprint cards describe the connection that loads the page. */
export async function reloadOverTCP(): Promise<void> {
  await awaitEndOfHTTP3();
  location.reload();
}

/** After an early reload the page itself may have used the old connection, so the whole wait starts now. */
export async function outlastHTTP3(): Promise<void> {
  if (performance.timeOrigin < quietAt()) await sleep(quietMs);
}
