// The first screen: am I hidden, what gives me away, and what do I do?
import type { State } from "../state";
import { type Area, areaOf, type Finding, gravest, isAlarm } from "./finding";
import { findingsOf, standing } from "./findings";
import { isEcho, problemsOf, remarkOn } from "./problems";
import { type Remedy, remedyFor } from "./remedies";
import { hasPublicAddress, isPublic, sightings, webEndpoints } from "./sightings";
import { coverOf, hidingAddresses, summarise, type Tone } from "./summary";

/** A result in everyday words. Its colour is a tone, or "agreeing" for agreement that is no good news. */
export interface Answer {
  word: string;
  colour: Tone | "agreeing";
}

export const hidden: Answer = { word: "Hidden", colour: "consistent" };
const hiddenWithNote: Answer = { word: "Hidden", colour: "informational" };
export const exposed: Answer = { word: "Exposed", colour: "leak" };
export const possiblyExposed: Answer = { word: "Possibly exposed", colour: "warning" };
export const notTested: Answer = { word: "Not tested", colour: "unknown" };
/** The address is not the remembered one, but the visitor may only have moved. */
export const probablyHidden: Answer = { word: "Probably hidden", colour: "informational" };
/** These two take the place of "Hidden" and "Probably hidden" on a site that cannot test DNS. */
export const addressHidden: Answer = { word: "Address hidden", colour: "informational" };
export const addressProbablyHidden: Answer = { word: "Address probably hidden", colour: "informational" };
export const cannotTell: Answer = { word: "Cannot tell", colour: "agreeing" };
const noLeakSeen: Answer = { word: "No leak seen", colour: "agreeing" };
export const testing: Answer = { word: "Testing…", colour: "running" };

/** The answer that a tone gives by itself. Agreement gives none, since it matters who agrees. */
function answerByTone(tone: Tone): Answer | undefined {
  if (tone === "running") return testing;
  if (tone === "unknown") return notTested;
  if (tone === "leak") return exposed;
  return isAlarm(tone) ? possiblyExposed : undefined;
}

export function answerOf(state: State): Answer {
  if (!hasPublicAddress(state)) return state.running.length > 0 ? testing : notTested;
  const { tone } = summarise(state);
  const partly: Answer = { word: "Not fully tested", colour: "unknown" };
  const byTone = tone === "unknown" ? partly : answerByTone(tone);
  if (byTone) return byTone;
  if (coverOf(state) === "bare") return possiblyExposed;
  // Public services see only some of the paths.
  if (state.outside) return partly;
  const lacksDNS = state.page.no_zone;
  if (everyAddressHides(state)) {
    if (lacksDNS) return addressHidden;
    return tone === "consistent" ? hidden : hiddenWithNote;
  }
  if (standing(state) !== "hidden") return cannotTell;
  return lacksDNS ? addressProbablyHidden : probablyHidden;
}

function everyAddressHides(state: State): boolean {
  return hidingAddresses(state).length === webEndpoints(state).filter(isPublic).length;
}

/** The findings in one area, and their tone. An alarm does not wait for the end. */
export function resultIn(state: State, area: Area): { findings: Finding[]; tone: Tone } {
  const findings = findingsOf(state).filter((finding) => areaOf(finding) === area);
  const worst = gravest(findings) ?? "unknown";
  if (isAlarm(worst) || area === "headers") return { findings, tone: worst };
  if (state.running.some((test) => test === area || test === "web")) return { findings, tone: "running" };
  return { findings, tone: state.failure ? "unknown" : worst };
}

/** Whether a third party answers the visitor's DNS that may be their own provider, as far as the data tells. */
export function isResolverInDoubt(state: State): boolean {
  const { findings, tone } = resultIn(state, "dns");
  const seen = sightings(state);
  if (!seen?.resolvers.length || findings[0]?.rule !== "dns.resolver" || coverOf(state) === "bare") return false;
  const arePublic = seen.resolvers.every(({ address }) => seen.roles[address] === "public_resolver");
  return (tone === "unknown" && !state.failure) || (tone === "informational" && !arePublic);
}

/** The answer of one test of a path. */
export function answerIn(state: State, area: Area): Answer {
  const { findings, tone } = resultIn(state, area);
  if (!hasPublicAddress(state)) return tone === "running" ? testing : notTested;
  const onlyEchoes = tone === "warning" && findings.every((each) => !isAlarm(each.status) || isEcho(each, state));
  if (onlyEchoes) return noLeakSeen;
  if (area === "dns" && isResolverInDoubt(state)) return cannotTell;
  const byTone = answerByTone(tone);
  if (byTone) return byTone;
  if (state.running.includes("web") || state.running.includes("vpn")) return testing;
  const cover = coverOf(state);
  const [gravestFinding] = findings;
  const hasNote = tone === "informational" && gravestFinding && remarkOn(gravestFinding, state);
  const isCovered = cover === "hidden" && (everyAddressHides(state) || problemsOf(state).length > 0);
  if (isCovered) return hasNote ? hiddenWithNote : hidden;
  const showsNothing = area === "headers" || findings.some(({ rule }) => rule.endsWith(".restricted"));
  if (showsNothing) return { word: "Nothing shown", colour: "agreeing" };
  if (cover !== "bare") return noLeakSeen;
  return standing(state) === "own" ? exposed : possiblyExposed;
}

export interface Line extends Answer {
  /** The id of the card that has the details. */
  card: string;
  /** What the test is about, in everyday words. */
  title: string;
  /** The test's usual name. */
  name: string;
  remark?: string;
}

const tests: [area: Area, card: string, title: string, name: string][] = [
  ["web", "ip", "Your address", "IP"],
  ["dns", "dns", "Site look-ups", "DNS"],
  ["webrtc", "webrtc", "Browser calls", "WebRTC"],
  ["quic", "quic", "Fast connections", "QUIC"],
  ["headers", "headers", "Request notes", "headers"],
];

/** One line for each test that decides the answer. */
export function linesOf(state: State): Line[] {
  const [first] = problemsOf(state);
  return tests
    .filter(([area]) => !state.askedOutside || (area !== "quic" && area !== "headers"))
    .map(([area, card, title, name]) => {
      const answer = answerIn(state, area);
      const [finding] = resultIn(state, area).findings;
      const line = { card, title, name, ...answer };
      // Beside a leak, anything more would push its remedy off the screen. Further problems are told with their own remedies.
      if (first) return { ...line, remark: first.area === area ? first.sentence : undefined };
      return { ...line, remark: finding && answer !== testing ? remarkOn(finding, state) : undefined };
    });
}

/** The remedies that apply, with the first thing to do first. A later one says what it is for, and repeats no step. */
export function remediesOf(state: State): (Remedy & { problem?: string })[] {
  const { agent } = state.page;
  const problems = problemsOf(state);
  const isSettled = !state.running.includes("web") && !state.running.includes("vpn");
  const isBare = problems.length === 0 ? isSettled && coverOf(state) === "bare" : problems[0]?.kind === "unprotected";
  if (isBare) return [remedyFor("unprotected", agent)];
  const told = new Set<string>();
  return problems.map(({ kind, sentence }) => {
    const { title, steps } = remedyFor(kind, agent);
    const fresh = steps.filter((step) => !told.has(step));
    for (const step of fresh) told.add(step);
    return { title, steps: fresh, problem: sentence };
  });
}
