// The baseline's place on the device. It is written only on request, and read by no code that sends anything.
import { type Baseline, parseBaseline } from "./rules/baseline";

const key = "dyetrace.baseline";

/** What cannot be read is left in place: a later release may have written it. */
export function loadBaseline(): Baseline | "unreadable" | undefined {
  try {
    const text = localStorage.getItem(key);
    return text === null ? undefined : (parseBaseline(text) ?? "unreadable");
  } catch {
    return undefined; // storage is blocked
  }
}

/** Stores a baseline, or with undefined removes it. Returns false if the browser refuses. */
export function storeBaseline(baseline: Baseline | undefined): boolean {
  try {
    if (baseline) localStorage.setItem(key, JSON.stringify(baseline));
    else localStorage.removeItem(key);
    return true;
  } catch {
    return false;
  }
}
