// Made-up visits for tests.
import { initialState } from "../state";
import { readCandidate } from "./candidate";

export function from(address, asn, scope = "public") {
  return {
    address,
    version: address.includes(":") ? 6 : 4,
    scope,
    network: asn ? { status: "known", asn } : { status: "unknown" },
    location: { status: "known", country_code: "NL", city: "Haarlem" },
  };
}

export const [vpn4, vpn6] = [from("198.51.100.7", 64500), from("2001:db8:1::7", 64500)];
export const [isp4, isp6] = [from("203.0.113.7", 64501), from("2001:db8:2::7", 64501)];

export const finding = (rule, status, summary = "") => ({ rule, status, summary, compared: [], limit: "" });

const indicators = { vpn_or_hosting: { vpn: { status: "detected" } }, tor: { tor: { status: "detected" } } };

export const looking = (verdict, ...sources) =>
  sources.map(({ address }) => ({
    address,
    findings: [],
    classification: { verdict, reverse_dns: {}, ...indicators[verdict] },
  }));

/** These are in a data centre, and on no list of VPNs. */
export const hosted = (...sources) =>
  sources.map(({ address }) => ({
    address,
    findings: [],
    classification: { verdict: "vpn_or_hosting", reverse_dns: {} },
  }));

/** A finished dual-stack visit through a VPN in which everything agrees, with changes. */
export function stateOf({
  page = vpn4,
  http = [vpn4, vpn6],
  stun = [],
  resolvers = [],
  findings = [],
  clues = [],
  forwarded = [],
  roles = {},
  suspects = [],
  reachable = [],
  quic = [],
  agent = { engine: "Firefox", system: "Linux" },
  ...changes
} = {}) {
  const none = { status: "unavailable" };
  const client = { matches: [], claim: "unknown", summary: "An unknown client" };
  const connection = { ip: page, network: page.network, location: page.location, tcp: none, tls: none, http2: none };
  return {
    ...initialState({ connection, agent, client, local: false, treat_as_public: [], findings: clues, forwarded }),
    plan: { paths: [{ version: 4 }, { version: 6 }], dual_stack: "https://leak.example" },
    report: {
      http,
      stun,
      quic: quic.map(({ location, network, ...ip }) => ({ ip, location, network })),
      resolvers,
      roles,
      suspects,
      reachable,
      findings: [finding("quic.address", "consistent"), ...findings],
    },
    candidates: [readCandidate({ candidate: "candidate:1 1 udp 1 198.51.100.7 1 typ srflx" })],
    exposed: http,
    profiles: looking("vpn_or_hosting", vpn4, vpn6),
    running: [],
    ...changes,
  };
}
