// Where the visit was seen from, whether by our own server or by public services.
import type { Endpoint, Finding, IP, Profile, Report, Resolver } from "../api/types.gen";
import type { State } from "../state";

export interface Sightings {
  /** The addresses that everything else is compared with. */
  web: Endpoint[];
  stun: Endpoint[];
  quic: Endpoint[];
  resolvers: Resolver[];
  findings: Finding[];
  roles: Report["roles"];
  /** The web addresses that may be going around a VPN. To agree with one is no pass. */
  suspects: Endpoint[];
}

export function sightings({ report, outside, askedOutside }: State): Sightings | undefined {
  const judged = askedOutside ? outside : report;
  if (!judged) return undefined;
  const { resolvers, findings, roles } = judged;
  const web = "http" in judged ? judged.http : judged.addresses;
  const suspects = web.filter(({ address }) => judged.suspects.includes(address));
  if (!("http" in judged)) return { web, stun: [], quic: [], resolvers, findings, roles, suspects };
  const quic = judged.quic.map(({ ip, location, network }) => ({ ...ip, location, network }));
  return { web, stun: judged.stun, quic, resolvers, findings, roles, suspects };
}

export function pageEndpoint({ page }: State): Endpoint {
  const { ip, location, network } = page.connection;
  return { address: ip.address, version: ip.version, scope: ip.scope, location, network };
}

/** The visitor's addresses, IPv4 first. There is always one. */
export function webEndpoints(state: State): Endpoint[] {
  const page = pageEndpoint(state);
  const seen = sightings(state)?.web ?? [];
  const all =
    state.outside && seen.length > 0 ? [...seen] : [page, ...seen.filter(({ address }) => address !== page.address)];
  return all.sort((a, b) => a.version - b.version);
}

export function isPublic({ scope }: IP): boolean {
  return scope === "public";
}

export function hasPublicAddress(state: State): boolean {
  return webEndpoints(state).some(isPublic);
}

/** How an address is classified: as a VPN's, a relay's or Tor's; as a home or mobile connection; or neither. */
export function lookOf(state: State, address: string): "disguise" | "home" | undefined {
  const profile = state.profiles.find((each) => each.address === address);
  if (!profile) return sightings(state)?.roles[address] === "disguise" ? "disguise" : undefined;
  if (isDisguise(profile)) return "disguise";
  return profile.classification.verdict === "home_or_mobile" ? "home" : undefined;
}

/** Whether an address is known to be shared by those who hide. Offices and some providers are in data centres too. */
export function isListedDisguise({ classification: { vpn, tor, relay, proxy } }: Profile): boolean {
  return [vpn, tor, relay, proxy].some((indicator) => indicator?.status === "detected");
}

export function isDisguise({ classification: { verdict } }: Profile): boolean {
  return verdict === "vpn_or_hosting" || verdict === "tor";
}
