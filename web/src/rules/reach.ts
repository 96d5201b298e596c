// Rules about the web requests that the server's own rules cannot see: those that did not arrive, and the page's own.
import type { State } from "../state";
import { type Finding, type Status, values } from "./finding";
import { closest, isOneNetwork } from "./relation";
import { isPublic, pageEndpoint, type Sightings, sightings } from "./sightings";

/** The page loaded before the visit began. */
export function judgePageAddress(state: State, seen: Sightings): Finding[] {
  const [page, web] = [pageEndpoint(state), seen.web.filter(isPublic)];
  if (!isPublic(page) || web.length === 0 || isOneNetwork(closest(page, web))) return [];
  return [
    {
      rule: "http.page",
      status: "warning",
      summary: `This page was loaded from ${page.address}, a different public address than its tests used.`,
      compared: [...values("The page", [page]), ...values("Your address", web)],
      limit: "A connection that changed in between, or a rotating proxy, looks the same as a leak.",
    },
  ];
}

/**
 * A family without a public web address is out of use only on evidence that the visitor's side blocks it.
 * The server's own firewall may drop it just as well, while every other site sees the visitor by it.
 */
export function judgeReach(state: State, seen: Sightings): Finding[] {
  const web = seen.web.filter(isPublic);
  if (web.length === 0) return [];
  return [4, 6]
    .filter((version) => !web.some((endpoint) => endpoint.version === version))
    .map((version) => {
      const [status, summary] = whyMissing(state, seen, version);
      return { rule: "http.reach", status, summary, compared: [], limit: "It tests the path to one server only." };
    });
}

/** Whether a public site's plan has no web request over that IP version alone. */
function lacksAddressTest({ page, plan }: State, version: number): boolean {
  if (page.local || !plan) return false;
  return !plan.paths.some((path) => path.version === version && (path.http || !page.no_zone));
}

/** The IP versions that stay unknown because of the site, so that nothing the visitor does here can help. */
export function versionsBeyondSite(state: State): number[] {
  const seen = sightings(state);
  if (!seen) return [];
  return [4, 6].filter(
    (version) =>
      lacksAddressTest(state, version) &&
      !seen.web.some((endpoint) => endpoint.version === version) &&
      whyMissing(state, seen, version)[0] === "unknown",
  );
}

function whyMissing(state: State, seen: Sightings, version: number): [Status, string] {
  const { page, plan, report, outside, exposed } = state;
  const ip = `IPv${version}`;
  const rewritten = seen.web.find((endpoint) => endpoint.version === version);
  if (rewritten) {
    return [
      "unknown",
      `Over ${ip} the server saw ${rewritten.address}, which is not public, so your ${ip} address is unknown.`,
    ];
  }
  const isInUse = [...exposed, ...seen.stun, ...seen.quic].some((source) => source.version === version);
  const lacksTest = lacksAddressTest(state, version);
  if (isInUse && !lacksTest) {
    return [
      "unknown",
      `You have ${ip}, yet the address test did not get through by it, so which ${ip} address sites see is unknown.`,
    ];
  }
  if (outside) {
    return outside.attempts.every((attempt) => attempt.version !== version || attempt.failure === "no_route")
      ? ["informational", `This computer has no ${ip} route to the internet.`]
      : ["unknown", `No public service answered over ${ip}, so your ${ip} address is unknown.`];
  }
  if (page.local || !plan?.paths.some((path) => path.version === version)) {
    return ["unknown", `This server cannot test ${ip}, so whether that takes another path is unknown.`];
  }
  if (version === 6 && state.ipv6Refused && !isInUse) {
    return ["informational", "Your device sends nothing over IPv6. Your connection lacks it, or your VPN blocks it."];
  }
  if (lacksTest) {
    return ["unknown", `This server cannot test ${ip} by itself, so whether that takes another path is unknown.`];
  }
  if (report?.reachable.includes(version)) {
    return [
      "informational",
      `Nothing got through over ${ip}, while others reach this server by it. Your connection lacks it or blocks it.`,
    ];
  }
  return [
    "unknown",
    `Nothing got through over ${ip}, and nothing shows that your side blocked it. The fault may be this server’s, so other sites may see you by ${ip}.`,
  ];
}

export interface IPv6Score {
  points: number;
  parts: { name: string; points: number; earned: boolean }[];
}

/** Undefined unless the server has a host for each IP version, and a name with both. */
export function scoreIPv6({ plan, page, connections, dualStack }: State): IPv6Score | undefined {
  if (!plan?.dual_stack || plan.paths.length < 2) return undefined;
  if (page.no_zone && !plan.paths.every((path) => path.http)) return undefined;
  const answered = (version: number): boolean => connections.some(({ ip }) => ip.version === version);
  const parts = [
    { name: "The IPv4 name answers", points: 2, earned: answered(4) },
    { name: "The IPv6 name answers", points: 4, earned: answered(6) },
    { name: "The name with both answers", points: 1, earned: dualStack !== undefined },
    { name: "IPv6 is preferred", points: 3, earned: dualStack?.ip.version === 6 },
  ];
  return { parts, points: parts.reduce((sum, part) => sum + (part.earned ? part.points : 0), 0) };
}

/** More than a busy browser or server adds to the fastest of several requests. */
const leastDetourMs = 40;

/** A proxy ends the TCP connection, so the server's round trip stops there while the page's goes all the way. */
export function judgeRoundTrip(tcpMs: number | undefined, pageMs: number | undefined): Finding[] {
  if (tcpMs === undefined || pageMs === undefined || pageMs < 2 * tcpMs || pageMs - tcpMs < leastDetourMs) return [];
  return [
    {
      rule: "clue.round_trip",
      status: "informational",
      summary: "Whatever connects to this server is much nearer to it than your browser is. That suggests a proxy.",
      compared: [
        { label: "TCP round trip", value: `${tcpMs.toFixed(1)} ms` },
        { label: "The page’s round trip", value: `${pageMs.toFixed(1)} ms` },
      ],
      limit:
        "Satellite and mobile accelerators, a congested link and blurred browser clocks do the same. A VPN does not.",
    },
  ];
}
