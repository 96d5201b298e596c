import type { VNode } from "preact";
import type { Endpoint, Source } from "../api/types.gen";
import { operatorName } from "../rules/relation";
import { webEndpoints } from "../rules/summary";
import type { State } from "../state";
import { type About, Card, outcome } from "./card";
import { breakable, type Fact, Facts } from "./parts";
import { placeName } from "./place";

const about: About = {
  id: "ip",
  title: "IP address and location",
  measured: "The source of your web requests, over IPv4 and IPv6.",
  means: "Every site you visit gets this address. Behind a VPN or proxy it should be theirs.",
  cannot: "Where you are. The place is a database’s guess about the address, and is often wrong about the city.",
};

export function IPCard({ state }: { state: State }): VNode {
  const endpoints = webEndpoints(state).sort((a, b) => a.version - b.version);
  const { findings, tone } = outcome(state, "web");
  const details = endpoints.map((endpoint) => (
    <>
      <h4>{breakable(endpoint.address)}</h4>
      <Facts rows={detailFacts(endpoint)} />
    </>
  ));
  return (
    <Card
      about={about}
      tone={findings.length === 0 && tone !== "running" ? "measured" : tone}
      findings={findings}
      details={details}
    >
      <Facts rows={endpoints.map((endpoint) => [`IPv${endpoint.version}`, <EndpointLines endpoint={endpoint} />])} />
    </Card>
  );
}

/** An address over its operator and place, or the reasons for not knowing them. */
export function EndpointLines({ endpoint: { address, location, network } }: { endpoint: Endpoint }): VNode {
  const lines = new Set([
    network.status === "known" ? operatorName(network) : network.reason,
    location.status === "known" ? placeName(location, true) : location.reason,
  ]);
  return (
    <>
      <code>{breakable(address)}</code>
      {[...lines].map((line) => (
        <span class="line">{line}</span>
      ))}
    </>
  );
}

function credit({ name, date }: Source): string {
  return `${name}, built ${date}`;
}

function detailFacts({ scope, location, network }: Endpoint): Fact[] {
  const facts: Fact[] = [["Kind of address", scope]];
  if (location.status === "known") {
    const { latitude, longitude, accuracy_radius_km: radius } = location;
    facts.push(
      ["Country code", location.country_code],
      ["Subdivision", location.subdivision],
      ["City", location.city],
      ["Coordinates", latitude === undefined || longitude === undefined ? undefined : `${latitude}, ${longitude}`],
      ["Accuracy radius", radius === undefined ? undefined : `${radius} km`],
      ["Time zone", location.time_zone],
      ["Location data", credit(location.source)],
    );
  }
  if (network.status === "known") {
    facts.push(
      ["ASN", `AS${network.asn}`],
      ["Organisation", network.organization],
      ["Network data", credit(network.source)],
    );
  }
  return facts;
}
