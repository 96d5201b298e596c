import type { Plan } from "../api/types.gen";
import { sleep, succeeds } from "./wait";

/** Past the 5 s after which glibc asks its second resolver. */
const lookupTimeoutMs = 8000;
/** How long a method gets to bring its first query. */
const methodTimeoutMs = 3000;
/** For queries that trail the answer: a second type, or a resolver asked in parallel. */
const graceMs = 1000;
/** The first query is awaited eagerly. Later reads carry the whole report again, and seldom a new resolver. */
const [firstPollMs, laterPollMs] = [300, 2000];

export type LookupMethod = "fetch" | "images and prefetch";

export interface Lookups {
  methods: LookupMethod[];
  /** How many names were tried. */
  names: number;
}

/**
 * Makes the browser resolve the plan's names. Only the look-ups matter, not whether the requests succeed.
 * `poll` refreshes the report and tells whether any query has arrived. The last refresh is left to the caller.
 */
export async function probeDNS(
  plan: Plan,
  poll: () => Promise<boolean>,
  progress: (so: Lookups) => void,
): Promise<void> {
  const lookups: Lookups = { methods: [], names: 0 };
  const pending: Promise<unknown>[] = [];
  const resolve = (names: string[], method: LookupMethod): void => {
    pending.push(...names.map((name) => succeeds(methods[method](urlOf(name)), lookupTimeoutMs)));
    lookups.names += names.length;
    lookups.methods = [...new Set([...lookups.methods, method])];
    progress({ ...lookups });
  };

  for (const [names, method] of [
    [plan.dns_names, "fetch"],
    [plan.dns_retry_names, "images and prefetch"],
  ] as const) {
    resolve(names, method);
    if (await pollUntil(poll, firstPollMs, sleep(methodTimeoutMs))) {
      resolve(plan.dns_failover_names, method);
      break;
    }
  }
  // The first resolver to show up need not be the only one, so this waits for every look-up.
  const settled = Promise.all(pending).then(() => sleep(graceMs));
  while (!(await succeeds(settled, laterPollMs))) await poll();
}

/** Polls until `poll` says yes, or until the deadline. */
async function pollUntil(poll: () => Promise<boolean>, everyMs: number, deadline: Promise<void>): Promise<boolean> {
  const expired = deadline.then(() => true);
  for (let last = false; !last; ) {
    last = await Promise.race([expired, sleep(everyMs).then(() => false)]);
    if (await poll()) return true;
  }
  return false;
}

function urlOf(name: string): string {
  return `${location.protocol}//${name}${location.port ? `:${location.port}` : ""}/assets/icon.svg`;
}

const methods: Record<LookupMethod, (url: string) => Promise<unknown>> = {
  // The site has no cookies. But requests without credentials need connections of their own, and Chromium would open
  // one for each name. With them, it looks the name up and then uses the connection that loaded the page.
  fetch: async (url) => fetch(url, { mode: "no-cors", credentials: "include", cache: "no-store" }),
  "images and prefetch": (url) => {
    document.head.append(Object.assign(document.createElement("link"), { rel: "dns-prefetch", href: url }));
    return new Promise((settle) => Object.assign(new Image(), { onload: settle, onerror: settle, src: url }));
  },
};
