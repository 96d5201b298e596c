import type { VNode } from "preact";
import type { Remembering } from "../remember";
import { describe } from "../rules/relation";
import { guideStep } from "../rules/remember";
import { hasPublicAddress } from "../rules/sightings";
import type { State } from "../state";

type Actions = Pick<Remembering, "remember" | "forget" | "isBorrowed">;

export function BaselinePanel({ state, actions }: { state: State; actions: Remembering }): VNode | null {
  if (!state.baseline && !state.remembering && !hasPublicAddress(state)) return null;
  return <Guide state={state} actions={actions} step={guideStep(state)} lastStep="Test again" />;
}

interface Props {
  state: State;
  actions: Actions;
  /** The step that the visitor is at, counted from 1, unless all are done. */
  step: number | undefined;
  lastStep: string;
  /** What the visitor has to do before anything can be remembered. */
  obstacle?: string;
}

/** The steps to a certain answer. Once a network is remembered, only what is left of them shows. */
export function Guide({ state, actions, step, lastStep, obstacle }: Props): VNode {
  const { baseline, running, remembering } = state;
  const isBusy = remembering === "measuring" || (!baseline && (running.length > 0 || obstacle !== undefined));
  const notice = noticeOf(remembering);
  const hasDoubt = typeof remembering === "object" && "doubt" in remembering;
  const steps = ["Turn your VPN off", "Remember this network, with the button below", "Turn your VPN on", lastStep];
  const firstShown = baseline ? 3 : 1;
  // The second click of a double click would land on whatever the first one put in the button's place.
  const once =
    (action: () => unknown) =>
    (click: MouseEvent): void => {
      if (!isBusy && click.detail <= 1) action();
    };
  return (
    <section class="card baseline" id="baseline" aria-labelledby="baseline-title">
      <h2 id="baseline-title">{titleOf(baseline)}</h2>
      <p aria-live="polite" class={notice ? "notice" : undefined}>
        {notice ?? explanation(baseline, actions.isBorrowed)}
      </p>
      {step && (
        <ol class="guide" start={firstShown}>
          {steps.slice(firstShown - 1).map((text, i) => (
            <li aria-current={firstShown + i === step ? "step" : undefined}>{text}</li>
          ))}
        </ol>
      )}
      <div class="actions">
        <button
          type="button"
          id={baseline ? "forget" : "remember"}
          aria-disabled={isBusy}
          onClick={once(() => (baseline ? actions.forget() : actions.remember(false)))}
        >
          {baseline ? "Forget" : "My VPN is off: remember this network"}
        </button>
        {!baseline && obstacle}
        {hasDoubt && (
          <button type="button" id="remember-anyway" onClick={once(() => actions.remember(true))}>
            This is my own network: remember it anyway
          </button>
        )}
        {typeof baseline === "object" && (
          // Shut, so that a screenshot of the verdict does not give these away.
          <details>
            <summary>What is remembered</summary>
            {[...baseline.addresses, ...baseline.resolvers].map(describe).join("; ")}
          </details>
        )}
      </div>
    </section>
  );
}

function titleOf(baseline: State["baseline"]): string {
  if (baseline === "unreadable") return "Remember your network again";
  return baseline ? "Your own network is remembered" : "For a certain answer, remember your network";
}

function noticeOf(remembering: State["remembering"]): string | undefined {
  if (remembering === undefined) return undefined;
  if (remembering === "measuring") return "Testing again, to remember your network as it is now…";
  return "doubt" in remembering ? remembering.doubt : remembering.failure;
}

function explanation(baseline: State["baseline"], isBorrowed: boolean): string {
  if (baseline === "unreadable")
    return "What is stored cannot be read by this version of the page. Press Forget first.";
  if (!baseline) return "The page can then tell when your own address shows. It is kept only on this device.";
  const day = new Date(baseline.saved_at).toLocaleDateString("en-GB", { dateStyle: "long" });
  const loan = isBorrowed ? " The tab that opened this page keeps it, so leave that tab open." : "";
  return `Saved on ${day}. On another network, forget it and remember that one.${loan}`;
}
