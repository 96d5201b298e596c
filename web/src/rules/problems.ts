// What gives the visitor away, in everyday words. Several findings often have one cause, and so make one problem.
import type { State } from "../state";
import { type Area, areaOf, type Finding, isAboutPaths, isAlarm, isUntestedDNS } from "./finding";
import { exposures, findingsOf } from "./findings";
import { closest, isOneNetwork, type Source } from "./relation";
import { isPublic, sightings, webEndpoints } from "./sightings";

/** In the order in which to fix them: mending an earlier one often ends the later ones too. */
const kinds = ["unprotected", "address", "ipv6", "dns", "subnet", "webrtc", "quic", "headers"] as const;

export type Kind = (typeof kinds)[number];

export interface Problem {
  kind: Kind;
  /** The test that shows it best. */
  area: Area;
  sentence: string;
  /** The address or network that gets out, where the page can tell which it is. */
  shown?: Source;
}

export function problemsOf(state: State): Problem[] {
  const alarms = findingsOf(state).filter(
    (finding) => isAboutPaths(finding) && isAlarm(finding.status) && !isEcho(finding, state),
  );
  return kinds.flatMap((kind) => {
    const own = alarms.filter((finding) => kindOf(finding, state) === kind);
    const finding = own.find((each) => areaOf(each) === "web") ?? own[0];
    if (!finding) return [];
    const shown = shownBy(finding, state);
    return { kind, area: areaOf(finding), sentence: sentenceFor(kind, finding, shown), shown };
  });
}

/** Whether a test differs from the web requests only because those leak, while it goes through the VPN itself. */
export function isEcho(finding: Finding, state: State): boolean {
  const area = areaOf(finding);
  if (finding.status !== "warning" || (area !== "webrtc" && area !== "quic")) return false;
  return straysOf(state, "web").length > 0 && straysOf(state, area).length === 0;
}

export function kindOf(finding: Finding, state: State): Kind {
  if (finding.cause === "unprotected") return "unprotected";
  const area = areaOf(finding);
  if (area === "headers") return area;
  if (area === "dns") return isAboutSubnet(finding) ? "subnet" : area;
  const strays = straysOf(state, finding.cause === "web" ? "web" : area);
  const vpnLacksIPv6 = !trustedOf(state).some(({ version }) => version === 6);
  if (vpnLacksIPv6 && strays.length > 0 && strays.every(({ version }) => version === 6)) return "ipv6";
  if (finding.cause === "web") return "address";
  return area === "webrtc" || area === "quic" ? area : "address";
}

function isAboutSubnet({ rule, subject }: Finding): boolean {
  return rule === "dns.client_subnet" || subject?.includes("/") === true;
}

function isOwn({ baseline }: State, source: Source): boolean {
  return typeof baseline === "object" && isOneNetwork(closest(source, baseline.addresses));
}

/** The web addresses that nothing speaks against. */
function trustedOf(state: State): Source[] {
  const web = webEndpoints(state).filter(isPublic);
  if (web.some((source) => isOwn(state, source))) return web.filter((source) => !isOwn(state, source));
  const suspects = sightings(state)?.suspects ?? [];
  return web.filter(({ address }) => !suspects.some((suspect) => suspect.address === address));
}

/** The addresses of one test that are not in a trusted network. */
function straysOf(state: State, area: Area): Source[] {
  const trusted = trustedOf(state);
  return exposures(state)
    .filter(({ via }) => via === (area === "web" ? "http" : area))
    .map(({ source }) => source)
    .filter((source) => !isOneNetwork(closest(source, trusted)));
}

function shownBy(finding: Finding, state: State): Source | undefined {
  const area = areaOf(finding);
  // Where neither of two addresses is a VPN's, the page cannot tell which one gets out.
  if (area === "web" && !finding.subject && trustedOf(state).length === 0) return undefined;
  const resolvers = sightings(state)?.resolvers ?? [];
  const subnets = resolvers.flatMap((each) => each.client_subnets).map((each) => ({ ...each, address: each.prefix }));
  const candidates = [...straysOf(state, area), ...resolvers, ...subnets, ...(state.page.forwarded ?? [])];
  if (finding.subject) {
    return [...candidates, ...webEndpoints(state)].find(({ address }) => address === finding.subject);
  }
  // A finding of the server begins its comparison with the address that it is about.
  const named = finding.compared[0]?.value.split(" ")[0];
  if (area === "dns") return candidates.find(({ address }) => address === named);
  return area === "headers" ? undefined : straysOf(state, area)[0];
}

export function companyOf({ network }: Source): string | undefined {
  return network?.status === "known" ? network.organization : undefined;
}

function named(source: Source): string {
  const company = companyOf(source);
  return company ? `${source.address} (${company})` : source.address;
}

export function withoutNetworkNumbers(text: string): string {
  return text.replace(/, AS\d+| \(AS\d+\)/g, "");
}

/** Who answers the visitor's DNS, by name where there is one. */
function whoIs(resolver: Source): string {
  return companyOf(resolver) ?? resolver.address;
}

function sentenceFor(kind: Kind, finding: Finding, shown: Source | undefined): string {
  if (!shown) return withoutNetworkNumbers(finding.summary);
  const isCertain = finding.status === "leak";
  const ifYours = isCertain ? "" : " If that is your own provider, it is a leak.";
  const address = isCertain ? `your own address, ${named(shown)}.` : `a second address, ${named(shown)}.${ifYours}`;
  switch (kind) {
    case "unprotected":
    case "address":
      return `Sites see ${address}`;
    case "ipv6":
      return `Your VPN does not carry IPv6, the newer kind of address. So sites can see ${address}`;
    case "dns":
      return isCertain
        ? `Your own provider, ${whoIs(shown)}, sees the name of every site that you visit.`
        : `${whoIs(shown)} sees the name of every site that you visit.${ifYours}`;
    case "subnet":
      return isCertain
        ? `Your look-ups go around the VPN, and tell sites your own network, ${named(shown)}.`
        : `Your look-ups tell sites a second network, ${named(shown)}.${ifYours}`;
    case "webrtc":
      return `Any site can use your browser’s feature for calls to see ${address}`;
    case "quic":
      return `A faster kind of connection goes around your VPN, and shows sites ${address}`;
    case "headers":
      return `Something adds a note to your requests, which shows sites ${address}`;
  }
}

/** What there is to say about a test that raised no alarm. `finding` is its gravest. */
export function remarkOn(finding: Finding, state: State): string | undefined {
  const { rule, status, summary } = finding;
  if (rule.endsWith(".restricted")) return summary;
  if (isUntestedDNS(finding)) return "This site cannot test DNS.";
  if (status === "consistent" || status === "compatible" || isAlarm(status)) return undefined;
  if (rule === "http.reach" && status === "informational") return undefined;
  if (status === "unknown" && (rule === "webrtc.address" || rule === "quic.address")) {
    return "It got no answer, or only part of one.";
  }
  if (!rule.startsWith("dns.")) return withoutNetworkNumbers(summary);
  const shown = shownBy(finding, state);
  if (!shown) return "No look-up reached this site.";
  const fact = isAboutSubnet(finding)
    ? `Your look-ups tell sites that you are in ${named(shown)}.`
    : `${whoIs(shown)} sees the name of every site that you visit.`;
  return status === "unknown"
    ? `${fact} The page cannot tell whether that is your own provider.`
    : `${fact} That is fine if you or your VPN chose it.`;
}
