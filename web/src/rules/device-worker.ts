// Compares what the browser tells the page with what it tells a worker.
import type { Finding } from "../api/types.gen";
import type { WorkerTraits } from "../device/worker";
import { readAgent, readPlatform, related } from "./device-agent";
import { rule } from "./device-finding";
import { sameZone } from "./timezone";

type Difference = "compatible" | "informational" | "mismatch";

interface Comparison {
  name: string;
  read(traits: WorkerTraits): string | undefined;
  /** What it means that the two values are not the same. */
  weigh(page: string, worker: string, instant: Date): Difference;
}

const differenceIf = (isAlike: boolean): Difference => (isAlike ? "compatible" : "mismatch");

/** A desktop mode may reach the page alone, and Android names its processor in two ways. */
const areAkin = (a?: string, b?: string): boolean => !a || !b || a === b || related(a, b);

function weighAgents(page: string, worker: string): Difference {
  const [a, b] = [readAgent(page), readAgent(worker)];
  return differenceIf(a.engine === b.engine && a.version === b.version && areAkin(a.system, b.system));
}

/** Browsers that resist fingerprinting shorten the list, and keep its first language. */
const firstLanguage = (list: string): string | undefined => list.toLowerCase().split(/[-,]/)[0];

const comparisons: Comparison[] = [
  { name: "User-Agent", read: (traits) => traits.user_agent, weigh: weighAgents },
  {
    name: "platform",
    read: (traits) => traits.platform,
    weigh: (page, worker) => differenceIf(areAkin(readPlatform(page), readPlatform(worker))),
  },
  {
    name: "languages",
    read: (traits) => traits.languages?.join(", "),
    weigh: (page, worker) => differenceIf(firstLanguage(page) === firstLanguage(worker)),
  },
  {
    name: "time zone",
    read: (traits) => traits.time_zone,
    weigh: (page, worker, instant) => differenceIf(sameZone(page, worker, instant)),
  },
  // Privacy tools blur these two, and a laptop may draw with either of two graphics chips.
  { name: "processor cores", read: (traits) => traits.cores?.toString(), weigh: () => "informational" },
  { name: "WebGL renderer", read: (traits) => traits.renderer, weigh: () => "informational" },
];

const limit = "A disguise that is built into the browser reaches workers too, and is not seen.";

export function judgeWorker(page: WorkerTraits, worker: WorkerTraits | undefined, instant: Date): Finding {
  const pairs = comparisons.flatMap(({ name, read, weigh }) => {
    const [inPage, inWorker] = [read(page), worker && read(worker)];
    if (!inPage || !inWorker) return [];
    return { name, inPage, inWorker, status: inPage === inWorker ? "consistent" : weigh(inPage, inWorker, instant) };
  });
  if (pairs.length === 0) {
    const finding = rule("device.worker", limit, { "Worker’s answer": undefined });
    return finding("unknown", "No background script (worker) gave an answer to compare with the page.");
  }

  const compared = pairs.flatMap(({ name, inPage, inWorker, status }) =>
    status === "consistent"
      ? [[`Same ${name}`, inPage]]
      : [
          [`Page’s ${name}`, inPage],
          [`Worker’s ${name}`, inWorker],
        ],
  );
  const finding = rule("device.worker", limit, Object.fromEntries(compared));
  const namesOf = (status: string): string =>
    new Intl.ListFormat("en-GB").format(pairs.filter((pair) => pair.status === status).map(({ name }) => name));
  const both = "The page and a background script (worker)";
  if (namesOf("mismatch")) return finding("mismatch", `${both} disagree on your ${namesOf("mismatch")}.`);
  if (namesOf("informational")) {
    const cause = "A privacy tool can cause that, and so can a second graphics chip.";
    return finding("informational", `${both} differ on your ${namesOf("informational")}. ${cause}`);
  }
  if (namesOf("compatible")) {
    return finding("compatible", `${both} give your ${namesOf("compatible")} in different words that go together.`);
  }
  return finding("consistent", `${both} agree on your ${namesOf("consistent")}.`);
}
