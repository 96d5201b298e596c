// The first screen: am I hidden, what gives me away, and what do I do?
import type { State } from "../state";
import { type Area, areaOf, type Finding, gravest, isAlarm } from "./finding";
import { findingsOf, standing } from "./findings";
import { isEcho, type Kind, problemsOf, remarkOn } from "./problems";
import { type Remedy, remedyFor } from "./remedies";
import { hasPublicAddress } from "./sightings";
import { coverOf, looksOf, summarise, type Tone } from "./summary";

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
  if (!looksOf(state).every((look) => look === "disguise")) return { word: "Cannot tell", colour: "agreeing" };
  return tone === "consistent" ? hidden : hiddenWithNote;
}

/** The findings in one area, and their tone. An alarm does not wait for the end. */
export function resultIn(state: State, area: Area): { findings: Finding[]; tone: Tone } {
  const findings = findingsOf(state).filter((finding) => areaOf(finding) === area);
  const worst = gravest(findings) ?? "unknown";
  if (isAlarm(worst) || area === "headers") return { findings, tone: worst };
  if (state.running.some((test) => test === area || test === "web")) return { findings, tone: "running" };
  return { findings, tone: state.failure ? "unknown" : worst };
}

/** The answer of one test of a path. */
export function answerIn(state: State, area: Area): Answer {
  const { findings, tone } = resultIn(state, area);
  if (!hasPublicAddress(state)) return tone === "running" ? testing : notTested;
  const onlyEchoes = tone === "warning" && findings.every((each) => !isAlarm(each.status) || isEcho(each, state));
  if (onlyEchoes) return noLeakSeen;
  const byTone = answerByTone(tone);
  if (byTone) return byTone;
  if (state.running.includes("web") || state.running.includes("vpn")) return testing;
  const cover = coverOf(state);
  const [gravestFinding] = findings;
  const hasNote = tone === "informational" && gravestFinding && remarkOn(gravestFinding, state);
  if (cover === "hidden") return hasNote ? hiddenWithNote : hidden;
  const showsNothing = area === "headers" || findings.some(({ rule }) => rule.endsWith(".restricted"));
  if (showsNothing) return { word: "Nothing shown", colour: "agreeing" };
  if (cover === "unclear") return noLeakSeen;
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
  const problems = problemsOf(state);
  return tests
    .filter(([area]) => !state.askedOutside || (area !== "quic" && area !== "headers"))
    .map(([area, card, title, name]) => {
      const answer = answerIn(state, area);
      const [finding] = resultIn(state, area).findings;
      const sentences = problems.filter((problem) => problem.area === area).map(({ sentence }) => sentence);
      // Beside a leak, a lesser remark would only push the remedy off the screen.
      const mayRemark = finding && problems.length === 0 && answer !== testing;
      return { card, title, name, ...answer, remark: mayRemark ? remarkOn(finding, state) : sentences.join(" ") };
    });
}

/** The remedies that apply, each once, with the first thing to do first. */
export function remediesOf(state: State): Remedy[] {
  const kinds: Kind[] = problemsOf(state).map(({ kind }) => (kind === "subnet" ? "dns" : kind));
  const isSettled = !state.running.includes("web") && !state.running.includes("vpn");
  if (kinds.length === 0 && isSettled && coverOf(state) === "bare") kinds.push("unprotected");
  const wanted = kinds.includes("unprotected") ? (["unprotected"] as const) : [...new Set(kinds)];
  return wanted.map((kind) => remedyFor(kind, state.page.agent));
}
