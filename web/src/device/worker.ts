// Asks a worker for some of what the page was told, so that the two can be compared.
import { succeeds } from "../probes/wait";
import { startWorker } from "../probes/worker";
import type { Traits } from "./traits";

export interface WorkerTraits extends Pick<Traits, "user_agent" | "platform" | "languages" | "time_zone" | "cores"> {
  /** WebGL's name for what draws. */
  renderer?: string;
}

/** Waits at most so long for the worker's answer, and ends the worker. It never rejects. */
type Collect = (patienceMs: number) => Promise<WorkerTraits | undefined>;

/** Starts the worker now. Its time runs only from when the answer is collected, since a busy page holds a worker up. */
export function askWorker(): Collect {
  let worker: Worker;
  try {
    worker = startWorker("device");
  } catch {
    return async () => undefined; // there are no workers, or a policy forbids them
  }
  const answer = new Promise<WorkerTraits | undefined>((resolve) => {
    worker.onmessage = ({ data }: MessageEvent<WorkerTraits>) => resolve(data);
    worker.onerror = (event) => {
      event.preventDefault();
      resolve(undefined);
    };
  });
  return async (patienceMs) => {
    const hasAnswered = await succeeds(answer, patienceMs);
    worker.terminate();
    return hasAnswered ? answer : undefined;
  };
}
