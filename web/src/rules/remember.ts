// Whether what was just measured may be stored as the visitor's own network.
import type { State } from "../state";
import { type Baseline, makeBaseline } from "./baseline";
import { isAboutPaths, isAlarm } from "./finding";
import { exposures, findingsOf, standing } from "./findings";
import { closest, isOneNetwork, type Source } from "./relation";
import { hasPublicAddress, lookOf, sightings } from "./sightings";

export type Decision = { baseline: Baseline } | { doubt: string } | { failure: string };

export function addressesOf(state: State): Source[] {
  return exposures(state).map(({ source }) => source);
}

/** `confirmed` holds the addresses that the visitor has called their own in spite of a doubt. */
export function decideOnRemembering(state: State, confirmed: Source[], now: Date): Decision {
  // A half-finished test would remember half a network.
  if (state.failure || !hasPublicAddress(state)) {
    return { failure: "The test did not finish, so nothing was remembered. Try again." };
  }
  const addresses = addressesOf(state);
  const doubt = doubtAbout(state);
  const isConfirmed = addresses.every((address) => isOneNetwork(closest(address, confirmed)));
  if (doubt && !isConfirmed) return { doubt };
  return { baseline: makeBaseline(addresses, sightings(state)?.resolvers ?? [], now) };
}

/**
 * The step that the visitor is at: 1 to turn the VPN off, 2 to remember, 3 to turn it on. Step 4, to test again, is
 * never seen: the page learns that the VPN is on only by that test. After it there is no step.
 */
export function guideStep(state: State): number | undefined {
  if (state.baseline) return standing(state) === "own" ? 3 : undefined;
  if (state.remembering === "measuring") return 2;
  const looksLikeHome = addressesOf(state).some(({ address }) => lookOf(state, address) === "home");
  return looksLikeHome && !doubtAbout(state) ? 2 : 1;
}

/** Why the VPN may not be off. Remembering its address would turn later verdicts upside down. */
function doubtAbout(state: State): string | undefined {
  if (exposures(state).some(({ disguise }) => disguise)) {
    return "Nothing was remembered: your address looks like a VPN’s, which would make later answers wrong. Turn the VPN off first.";
  }
  if (findingsOf(state).some((finding) => isAboutPaths(finding) && isAlarm(finding.status))) {
    return "Nothing was remembered: your traffic leaves in more than one way, so a VPN may still be on. Both networks would count as yours.";
  }
  return undefined;
}
