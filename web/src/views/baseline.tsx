import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Baseline, makeBaseline } from "../rules/baseline";
import { exposures } from "../rules/findings";
import { describe } from "../rules/relation";
import { hasPublicAddress, sightings } from "../rules/sightings";
import type { State } from "../state";

interface Props {
  state: State;
  /** Stores a baseline or removes it, and tells whether the browser allowed that. */
  setBaseline: (baseline: Baseline | undefined) => boolean;
}

export function BaselinePanel({ state, setBaseline }: Props): VNode | null {
  const [refused, setRefused] = useState(false);
  const { baseline, running, failure } = state;
  if (!baseline && !hasPublicAddress(state)) return null;
  // A half-finished test would remember half a network.
  const unready = !baseline && (running.length > 0 || failure !== undefined);
  const press = (): void => {
    if (unready) return;
    const addresses = exposures(state).map(({ source }) => source);
    setRefused(
      !setBaseline(baseline ? undefined : makeBaseline(addresses, sightings(state)?.resolvers ?? [], new Date())),
    );
  };
  return (
    <section class="card baseline" id="baseline" aria-labelledby="baseline-title">
      <h2 id="baseline-title">{baseline ? "Your own network is remembered" : "Want a certain answer?"}</h2>
      <p aria-live="polite">{refused ? "This browser does not let the page store anything." : explanation(state)}</p>
      <p class="actions">
        <button type="button" id={baseline ? "forget" : "remember"} aria-disabled={unready} onClick={press}>
          {baseline ? "Forget" : "My VPN is off: remember this network"}
        </button>
      </p>
    </section>
  );
}

function explanation({ baseline, profiles }: State): string {
  if (baseline === "unreadable") return "What is stored cannot be read by this version of the page, so it is not used.";
  if (baseline) {
    const day = new Date(baseline.saved_at).toLocaleDateString("en-GB", { dateStyle: "long" });
    return `${baseline.addresses.map(describe).join(", ")}, on ${day}. Turn your VPN on and test again. On another network, forget this one first.`;
  }
  const looksHidden = profiles.some(({ classification }) => ["vpn_or_hosting", "tor"].includes(classification.verdict));
  return looksHidden
    ? "Your address looks like a VPN’s. Turn the VPN off, test again, and remember that network; later tests can then recognise it. It stays on this device."
    : "Turn your VPN off, test again, and remember this network. Later tests can then say for certain whether it shows. It stays on this device.";
}
