// Waits out a server that is past its capacity.
import { sleep } from "../probes/wait";

/** The server answered, and said no. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly field?: string,
    readonly status?: number,
    /** Whether the server expects to take the same request in a moment. */
    readonly isBusy = false,
  ) {
    super(message);
  }
}

export const busyNotice = "The server is busy. The test will start by itself in a moment.";

/** What the server asks for in Retry-After, which a page may not read across origins. */
const pauseMs = 2000;

/** Repeats a request while the server is busy, up to so many times in all. It calls `waiting` before each pause. */
export async function retryWhileBusy<T>(tries: number, request: () => Promise<T>, waiting?: () => void): Promise<T> {
  let refusal: Refusal | undefined;
  for (let tried = 1; ; tried++) {
    try {
      return await request();
    } catch (error) {
      // A busy server may also close a connection. And if the request did get through once, a later silence must not
      // pass for a blocked path.
      const cause = error instanceof Refusal ? error : refusal;
      if (!cause?.isBusy || tried === tries) throw cause ?? error;
      refusal = cause;
    }
    waiting?.();
    // The random part keeps a crowd that was refused together from coming back together.
    await sleep(pauseMs * (1 + Math.random() / 2));
  }
}
