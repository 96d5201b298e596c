import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Baseline, makeBaseline } from "../rules/baseline";
import { isAboutPaths, isAlarm } from "../rules/finding";
import { exposures, findingsOf } from "../rules/findings";
import { describe } from "../rules/relation";
import { hasPublicAddress, sightings } from "../rules/sightings";
import type { State } from "../state";

interface Props {
  state: State;
  /** Stores a baseline or removes it, and tells whether the browser allowed that. */
  setBaseline: (baseline: Baseline | undefined) => boolean;
}

export function BaselinePanel({ state, setBaseline }: Props): VNode | null {
  const [notice, setNotice] = useState<string>();
  const { baseline, running, failure } = state;
  if (!baseline && !hasPublicAddress(state)) return null;
  // A half-finished test would remember half a network.
  const unready = !baseline && (running.length > 0 || failure !== undefined);
  const doubt = baseline ? undefined : doubtAbout(state);
  const confirming = doubt !== undefined && notice === doubt;
  const press = (): void => {
    if (unready) return;
    if (doubt && !confirming) {
      setNotice(doubt);
      return;
    }
    const addresses = exposures(state).map(({ source }) => source);
    const stored = setBaseline(
      baseline ? undefined : makeBaseline(addresses, sightings(state)?.resolvers ?? [], new Date()),
    );
    setNotice(stored ? undefined : "This browser does not let the page store anything.");
  };
  const offer = confirming ? "It is off: remember anyway" : "My VPN is off: remember this network";
  return (
    <section class="card baseline" id="baseline" aria-labelledby="baseline-title">
      <h2 id="baseline-title">{baseline ? "Your own network is remembered" : "Want a certain answer?"}</h2>
      <p aria-live="polite" class={notice ? "notice" : undefined}>
        {notice ?? explanation(baseline)}
      </p>
      {typeof baseline === "object" && (
        // Shut, so that a screenshot of the verdict does not give these away.
        <details>
          <summary>What is remembered</summary>
          {[...baseline.addresses, ...baseline.resolvers].map(describe).join("; ")}
        </details>
      )}
      <p class="actions">
        <button type="button" id={baseline ? "forget" : "remember"} aria-disabled={unready} onClick={press}>
          {baseline ? "Forget" : offer}
        </button>
      </p>
    </section>
  );
}

/** Why the VPN may not be off. Remembering its address would turn later verdicts upside down. */
function doubtAbout(state: State): string | undefined {
  if (exposures(state).some(({ disguise }) => disguise)) {
    return "Your address looks like a VPN’s. Remembering it would make later answers wrong. Turn the VPN off and test again first.";
  }
  if (findingsOf(state).some((finding) => isAboutPaths(finding) && isAlarm(finding.status))) {
    return "Your traffic leaves in more than one way, so a VPN may still be on. Both networks would be remembered as yours.";
  }
  return undefined;
}

function explanation(baseline: State["baseline"]): string {
  if (baseline === "unreadable") return "What is stored cannot be read by this version of the page, so it is not used.";
  if (!baseline) {
    return "Turn your VPN off, test again, and remember this network. Later tests can then say for certain whether it shows. It stays on this device.";
  }
  const day = new Date(baseline.saved_at).toLocaleDateString("en-GB", { dateStyle: "long" });
  return `Saved on ${day}. Tests with your VPN on look for it. When you move to another network, forget it and remember that one.`;
}
