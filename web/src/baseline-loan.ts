// In local mode the plain page and the HTTPS page are two origins, each with a storage of its own. So the plain page opens
// the HTTPS page in a new tab, and lends it the baseline by messages between the two tabs.
//
// Each side speaks and listens only to the origin that the server names, so no other site can read or plant a baseline.
// The borrower stores no copy, so Forget on either side leaves none behind.
import type { PageData } from "./api/types.gen";
import { fromText, type Keeper, ownStorage, readText, type Stored, toText, writeText } from "./baseline-storage";
import { succeeds } from "./probes/wait";
import type { Baseline } from "./rules/baseline";

/** The borrower keeps asking, because a lender that was reloaded no longer knows of it. */
const askEveryMs = 1000;
/** After so many questions without an answer the loan is over. It leaves the lender time to reload. */
const mostUnanswered = 3;

const lenderSilent = "Nothing was changed: the tab that opened this page did not answer. Try again in that tab.";

interface Question {
  /** What the lender is to store first, if anything. Null removes the baseline. */
  store?: string | null;
}

interface Answer extends Question {
  kept: string | null;
}

/** Chooses where this page keeps its baseline, and starts to lend or borrow it in local mode. */
export function keeperFor({ twin_origin: twin }: PageData, changed: () => void): Keeper {
  const isPlain = location.protocol === "http:";
  if (twin && isPlain) lend(twin, changed);
  const keeper = twin && !isPlain && opener ? new Borrower(opener, twin) : ownStorage;
  keeper.onChange(changed);
  return keeper;
}

function lend(borrower: string, changed: () => void): void {
  addEventListener("click", ({ target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    if (link?.origin === borrower && readText() !== null) Object.assign(link, { target: "_blank", rel: "opener" });
  });
  addEventListener("message", ({ origin, source, data }: MessageEvent<Question>) => {
    if (origin !== borrower) return;
    const { store } = data;
    if (store !== undefined && writeText(store)) changed();
    const answer: Answer = { store, kept: readText() };
    source?.postMessage(answer, { targetOrigin: borrower });
  });
}

class Borrower implements Keeper {
  /** The lender's text. It is undefined while no lender answers. */
  private lent: string | null | undefined;
  private unanswered = 0;
  private changed: (() => void) | undefined;
  private confirm: ((answer: Answer) => void) | undefined;

  constructor(
    private readonly lender: Window,
    private readonly lenderOrigin: string,
  ) {
    addEventListener("message", ({ origin, source, data }: MessageEvent<Answer>) => {
      if (origin === lenderOrigin && source === lender) this.hear(data);
    });
    setInterval(() => this.ask({}), askEveryMs);
    this.ask({});
  }

  get isBorrowed(): boolean {
    return typeof this.lent === "string";
  }

  load(): Stored {
    return fromText(this.lent ?? readText());
  }

  async store(baseline: Baseline | undefined): Promise<string | undefined> {
    if (this.lent === undefined) return ownStorage.store(baseline);
    const text = toText(baseline);
    const confirmed = new Promise<void>((resolve) => {
      this.confirm = ({ store, kept }) => store === text && kept === text && resolve();
    });
    this.ask({ store: text });
    if (!(await succeeds(confirmed, mostUnanswered * askEveryMs))) return lenderSilent;
    writeText(null);
    return undefined;
  }

  onChange(listener: () => void): void {
    this.changed = listener;
    ownStorage.onChange(listener);
  }

  private ask(question: Question): void {
    if (this.unanswered++ >= mostUnanswered) this.hold(undefined);
    this.lender.postMessage(question, this.lenderOrigin);
  }

  private hear(answer: Answer): void {
    this.unanswered = 0;
    // A baseline that was remembered on this side would come back into use once the lent one is forgotten.
    if (answer.kept !== null) writeText(null);
    this.hold(answer.kept);
    this.confirm?.(answer);
  }

  private hold(text: string | null | undefined): void {
    if (text === this.lent) return;
    this.lent = text;
    this.changed?.();
  }
}
