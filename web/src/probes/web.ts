import { addConnection } from "../api/client";
import type { Connection, Path } from "../api/types.gen";

/** Reaches the server over one IP version, or gives undefined. */
export async function probeWeb(path: Path): Promise<Connection | undefined> {
  // The second try is for a request that met a connection as it closed. Taking that
  // for "no IPv6" would hide the very address that we look for.
  for (let attempt = 1; path.http && attempt <= 2; attempt++) {
    try {
      return await addConnection(path.http);
    } catch (error) {
      if (!(error instanceof TypeError)) break; // refused, or timed out
    }
  }
  return undefined;
}
