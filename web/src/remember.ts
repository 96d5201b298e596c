// Remembers the visitor's own network. It always measures again first: what the page shows may be from before
// the VPN was turned off. That takes a reload, so the wish is kept in the tab's history entry meanwhile.
import { keeperFor } from "./baseline-loan";
import type { Keeper } from "./baseline-storage";
import { reloadOverTCP } from "./probes/settle";
import type { Baseline } from "./rules/baseline";
import type { Source } from "./rules/relation";
import { addressesOf, decideOnRemembering } from "./rules/remember";
import type { Run } from "./run";
import type { Store } from "./state";

/** A reload takes seconds. A tab that is restored much later must not act on an old wish. */
const wishLifetimeMs = 60_000;

interface Wish {
  madeAt: number;
  /** The addresses that the visitor has called their own in spite of a doubt. */
  confirmed: Source[];
}

export class Remembering {
  private readonly keeper: Keeper;

  /** From here on the store's baseline follows what is kept, whichever tab changes it. */
  constructor(
    private readonly store: Store,
    private readonly run: Run,
  ) {
    this.keeper = keeperFor(store.state.page, () => this.follow());
    store.state = { ...store.state, baseline: this.keeper.load() };
  }

  get isBorrowed(): boolean {
    return this.keeper.isBorrowed;
  }

  /** Runs the page's tests, and then carries out a wish from before the reload, if there is one. */
  async runTests(): Promise<void> {
    if (!(await this.carryOutWish())) await this.run.start();
  }

  /** Runs the tests only if they were wished for before the reload, and remembers. Returns whether they were. */
  async carryOutWish(): Promise<boolean> {
    const { wish, ...rest }: { wish?: Wish } = history.state ?? {};
    if (!wish) return false;
    history.replaceState(rest, "");
    if (Date.now() - wish.madeAt >= wishLifetimeMs || this.store.state.baseline) return false;
    this.store.update({ remembering: "measuring" });
    await this.run.start();
    await this.conclude(wish.confirmed);
    return true;
  }

  /** `inSpiteOfDoubt` holds only for the network that the page shows now. */
  async remember(inSpiteOfDoubt: boolean): Promise<void> {
    const { state } = this.store;
    const confirmed = inSpiteOfDoubt ? addressesOf(state) : [];
    this.store.update({ remembering: "measuring" });
    if (state.askedOutside && state.page.outside) {
      await this.run.testOutside(state.page.outside);
      await this.conclude(confirmed);
      return;
    }
    const wish: Wish = { madeAt: Date.now(), confirmed };
    history.replaceState({ ...history.state, wish }, "");
    await reloadOverTCP();
  }

  forget(): Promise<void> {
    return this.keep(undefined);
  }

  private async conclude(confirmed: Source[]): Promise<void> {
    const decision = decideOnRemembering(this.store.state, confirmed, new Date());
    if ("baseline" in decision) await this.keep(decision.baseline);
    else this.store.update({ remembering: decision });
  }

  private async keep(baseline: Baseline | undefined): Promise<void> {
    const failure = await this.keeper.store(baseline);
    this.store.update({ baseline: this.keeper.load(), remembering: failure ? { failure } : undefined });
  }

  private follow(): void {
    const baseline = this.keeper.load();
    const { baseline: before, remembering } = this.store.state;
    if (JSON.stringify(baseline) === JSON.stringify(before)) return;
    // A doubt or a failure was about the time before the change.
    this.store.update({ baseline, remembering: remembering === "measuring" ? remembering : undefined });
  }
}
