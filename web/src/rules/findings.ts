// Applies every rule to the state. No test is repeated for it.
import type { Profile } from "../api/types.gen";
import type { State, Test } from "../state";
import { type Exposure, judgeBaseline, judgeUnprotected, type Standing, standingOf } from "./baseline";
import { judgeDevice } from "./device";
import { areaOf, byGravity, type Finding, isAboutPaths } from "./finding";
import { judgePageAddress, judgeReach, judgeRoundTrip } from "./reach";
import { explainRestrictions, explainTor } from "./restricted";
import { isPublic, lookOf, type Sightings, sightings, webEndpoints } from "./sightings";
import { judgeWebRTC } from "./webrtc";

/** Each public address that a test exposed, once for each test. */
export function exposures(state: State): Exposure[] {
  const seen = sightings(state);
  const unreported = seen?.stun.filter(
    (s) => isPublic(s) && !state.exposed.some(({ address }) => address === s.address),
  );
  return [
    ...webEndpoints(state)
      .filter(isPublic)
      .map((source) => ({ via: "http", source, disguise: lookOf(state, source.address) === "disguise" }) as const),
    ...[...state.exposed, ...(unreported ?? [])].map((source) => ({ via: "webrtc", source }) as const),
    ...(seen?.quic ?? []).filter(isPublic).map((source) => ({ via: "quic", source }) as const),
  ];
}

export function standing(state: State): Standing | undefined {
  return typeof state.baseline === "object" ? standingOf(state.baseline, exposures(state)) : undefined;
}

const judged = new WeakMap<State, Finding[]>();

/** The findings that can be shown by now, gravest first. That something is missing is not final while its test runs. */
export function findingsOf(state: State): Finding[] {
  let findings = judged.get(state);
  if (!findings) {
    const isFinal = (finding: Finding): boolean =>
      finding.status !== "unknown" || !state.running.some((test) => canSettle(test, finding));
    findings = byGravity([...aboutPaths(state), ...aboutLooks(state)].filter(isFinal));
    judged.set(state, findings);
  }
  return findings;
}

/** Why an IP version is silent may come out in the QUIC test, or from a resolver that reaches the server by it. */
function canSettle(test: Test, finding: Finding): boolean {
  return test === areaOf(finding) || (finding.rule === "http.reach" && (test === "quic" || test === "dns"));
}

function aboutPaths(state: State): Finding[] {
  const { running, candidates, exposed } = state;
  const seen = sightings(state);
  const headers = state.page.findings.filter(isAboutPaths);
  if (!seen || running.includes("web")) return headers;
  const [web, stun] = [seen.web.filter(isPublic), seen.stun.filter(isPublic)];
  const alarms = againstBaseline(state, seen);
  const others = [
    ...judgePageAddress(state, seen),
    ...judgeReach(state, seen),
    ...judgeWebRTC({ candidates, exposed, web, stun, suspects: seen.suspects }),
    ...seen.findings,
    ...headers,
  ];
  const explained = explainTor(state, explainRestrictions(state, others));
  return [...alarms, ...explained.filter((other) => !alarms.some((alarm) => supersedes(alarm, other)))];
}

function againstBaseline(state: State, seen: Sightings): Finding[] {
  const { baseline, page } = state;
  if (typeof baseline !== "object") return [];
  if (standing(state) === "own") return judgeUnprotected(baseline, exposures(state), seen.resolvers);
  const resolvers = seen.resolvers.map((resolver) => ({ ...resolver, role: seen.roles[resolver.address] }));
  return judgeBaseline(baseline, exposures(state), resolvers, page.forwarded ?? []);
}

/** An alarm makes the other findings of its test redundant or falsely reassuring. That something is missing still matters. */
export function supersedes(alarm: Finding, other: Finding): boolean {
  if (areaOf(alarm) !== areaOf(other) || other.status === "unknown") return false;
  return alarm.status === "leak" || (alarm.status === "warning" && other.status !== "warning");
}

function aboutLooks(state: State): Finding[] {
  const { page, device, profiles, running } = state;
  const { connection } = page;
  const tcpMs = connection.tcp.status === "observed" ? connection.tcp.round_trip_ms : undefined;
  const ready = device && !running.includes("device") && !running.includes("web");
  return [
    ...page.findings.filter((finding) => !isAboutPaths(finding)),
    ...judgeRoundTrip(tcpMs, state.roundTripMs),
    ...aboutAddresses(profiles),
    ...(ready ? judgeDevice({ device, connection, agent: page.agent, web: webEndpoints(state) }) : []),
  ];
}

/** Both addresses usually give the same sentence, which is then said once. Any other names its address's family. */
function aboutAddresses(profiles: Profile[]): Finding[] {
  const labelled = profiles.flatMap(({ version, findings }) =>
    findings.map((finding) =>
      profiles.every((other) => other.findings.some(({ summary }) => summary === finding.summary))
        ? finding
        : { ...finding, summary: `IPv${version}: ${finding.summary}` },
    ),
  );
  return [...new Map(labelled.map((finding) => [finding.summary, finding])).values()];
}
