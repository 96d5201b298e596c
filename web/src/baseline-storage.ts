// The baseline's place on the device. It is written only on request, and never sent to a server.
import { type Baseline, parseBaseline } from "./rules/baseline";

const key = "dyetrace.baseline";

/** What cannot be read is left in place: a later release may have written it. */
export type Stored = Baseline | "unreadable" | undefined;

/** Where a page gets its baseline from, and puts it. */
export interface Keeper {
  load(): Stored;
  /** Stores a baseline, or with undefined removes it. Returns why that failed, if it did. */
  store(baseline: Baseline | undefined): Promise<string | undefined>;
  /** Has the listener called when another tab may have changed the baseline. */
  onChange(listener: () => void): void;
  /** Whether the baseline is kept by another tab, and lasts only while that is open. */
  readonly isBorrowed: boolean;
}

export function readText(): string | null {
  try {
    return localStorage.getItem(key);
  } catch {
    return null; // storage is blocked
  }
}

/** With null it removes the baseline. Returns false if the browser refuses. */
export function writeText(text: string | null): boolean {
  try {
    if (text === null) localStorage.removeItem(key);
    else localStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

export function fromText(text: string | null): Stored {
  return text === null ? undefined : (parseBaseline(text) ?? "unreadable");
}

export function toText(baseline: Baseline | undefined): string | null {
  return baseline ? JSON.stringify(baseline) : null;
}

/** The local storage of the page's own origin. */
export const ownStorage: Keeper = {
  isBorrowed: false,
  load: () => fromText(readText()),
  store: async (baseline) =>
    writeText(toText(baseline)) ? undefined : "This browser does not let the page store anything.",
  onChange(listener) {
    addEventListener("storage", listener);
    // A page that Back brings out of the browser's cache has missed the events meanwhile.
    addEventListener("pageshow", listener);
  },
};
