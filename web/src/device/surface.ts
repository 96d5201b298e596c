// Reads one surface twice and says how it behaved.
import type { Value } from "../api/types.gen";
import { sleep } from "../probes/wait";
import { sha256 } from "./hash";

export type SurfaceName = "Canvas" | "WebGL" | "WebGPU" | "Audio" | "Fonts" | "ClientRects" | "TextMetrics";
export type SurfaceStatus = "stable" | "unstable" | "restricted" | "unavailable";

export interface Surface {
  name: SurfaceName;
  status: SurfaceStatus;
  /** Why it is not stable. */
  reason?: string;
  hash?: string;
  /** The hash of the second reading, where that differs. */
  second_hash?: string;
  details: Value[];
}

export interface Reading {
  /** Exactly what is hashed. */
  input: Uint8Array;
  details?: Value[];
  /** Set when a control with a known answer came back wrong. */
  altered?: string;
}

export type Reader = () => Reading | Promise<Reading>;

/** The browser has no such surface. The message is shown to the visitor. */
export class Unavailable extends Error {}

/** Far longer than an audio render or a GPU adapter takes, yet short enough to wait for one that never comes. */
const patienceMs = 3000;

async function inTime(read: Reader, ms: number): Promise<Reading> {
  // Most readers hold the main thread, so whatever else is waiting goes first.
  await sleep(0);
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    return await new Promise<Reading>((resolve, reject) => {
      Promise.resolve(read()).then(resolve, reject);
      timer = setTimeout(() => reject(new Unavailable("The browser did not answer in time.")), ms);
    });
  } finally {
    clearTimeout(timer);
  }
}

function failure(error: unknown): Pick<Surface, "status" | "reason"> {
  if (error instanceof Unavailable) return { status: "unavailable", reason: error.message };
  if (error instanceof DOMException && ["SecurityError", "NotAllowedError"].includes(error.name)) {
    return { status: "restricted", reason: `The browser refused to let it be read (${error.name}).` };
  }
  return { status: "unavailable", reason: `Reading it failed${error instanceof Error ? `: ${error.message}` : "."}` };
}

/** Never rejects. */
export async function measureSurface(name: SurfaceName, read: Reader, ms = patienceMs): Promise<Surface> {
  try {
    const first = await inTime(read, ms);
    const hash = sha256(first.input);
    const second = await inTime(read, ms);
    const again = sha256(second.input);
    const surface = { name, hash, details: first.details ?? [] };
    if (again !== hash) {
      return { ...surface, status: "unstable", second_hash: again, reason: "Two readings of the same input differ." };
    }
    const reason = first.altered ?? second.altered;
    return reason ? { ...surface, status: "restricted", reason } : { ...surface, status: "stable" };
  } catch (error) {
    return { name, details: [], ...failure(error) };
  }
}
