// Starts a visit, and reads it until it ends.
import { busyNotice, Refusal } from "../api/busy";
import { createVisit, explain, readVisit } from "../api/client";
import type { Plan, Report } from "../api/types.gen";
import { sleep } from "../probes/wait";
import { probeWeb } from "../probes/web";
import type { TorrentState } from "./state";

const readEveryMs = 1500;
/** A client's announces arrive one by one, and the last may be the leak. `check --torrent` waits for the same times. */
const shortQuietMs = 5000;
/** This applies while a path is missing. It outlasts the 15 s after which a client repeats a request over UDP. */
const longQuietMs = 18_000;

type Update = (change: Partial<TorrentState>) => void;

export async function followVisit(update: Update): Promise<void> {
  let plan: Plan;
  try {
    plan = await createVisit(() => update({ failure: busyNotice }));
  } catch (error) {
    update({ failure: explain(error), hasEnded: true });
    return;
  }
  // The link waits for the browser's own addresses, since the client's are compared with them.
  await Promise.all(plan.paths.map((path) => probeWeb(path.http, () => undefined)));
  update({ plan, failure: undefined });
  await readUntilGone(plan.id, update);
  update({ hasEnded: true });
}

async function readUntilGone(id: string, update: Update): Promise<void> {
  let facts = 0;
  let lastNews = 0;
  for (; ; await sleep(readEveryMs)) {
    try {
      const report = await readVisit(id);
      if (countFacts(report) !== facts) lastNews = performance.now();
      facts = countFacts(report);
      update({ report, failure: undefined, isQuiet: performance.now() - lastNews >= quietNeededMs(report) });
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return;
      update({ failure: explain(error) });
    }
  }
}

/** Counts the sources and what they declare. A repeated announce adds nothing. */
function countFacts({ torrent_sources: sources }: Report): number {
  return sources.length + sources.flatMap(({ declared }) => declared).length;
}

function quietNeededMs({ torrent_findings: findings }: Report): number {
  const lacksAPath = findings.some(({ rule }) => rule === "torrent.family" || rule === "torrent.transport");
  return lacksAPath ? longQuietMs : shortQuietMs;
}
