import type { VNode } from "preact";
import type { Endpoint, Source } from "../api/types.gen";
import { operatorName } from "../rules/relation";
import { webEndpoints } from "../rules/sightings";
import type { State } from "../state";
import { type About, Card, Notice, outcome } from "./card";
import { breakable, type Fact, Facts, Table } from "./parts";
import { placeName } from "./place";

const about: About = {
  id: "ip",
  title: "Your address (IP)",
  measured:
    "The address that your traffic comes from. You may have one of the older kind, IPv4, and one of the newer, IPv6.",
  means: "Every site you visit gets your public address. Behind a VPN or proxy it should be theirs.",
  cannot: "Where you are. The place is a database’s guess about the address, and is often wrong about the city.",
};

export function IPCard({ state }: { state: State }): VNode {
  const endpoints = webEndpoints(state);
  const { findings, tone, answer } = outcome(state, "web");
  const awaited =
    state.page.downloads &&
    endpoints
      .flatMap((e) => [e.location, e.network])
      .some((part) => part.status === "unknown" && part.reason_code === "no_database");
  const details = (
    <>
      {endpoints.map((endpoint) => (
        <>
          <h4>{breakable(endpoint.address)}</h4>
          <Facts rows={detailFacts(endpoint)} />
        </>
      ))}
      <Table
        title="Public services asked"
        columns={["Service", "Over", "Result"]}
        rows={(state.outside?.attempts ?? []).map(({ service, version, failure }) => [
          service,
          version ? `IPv${version}` : "DNS",
          failure?.replaceAll("_", " ") ?? "answered",
        ])}
      />
    </>
  );
  return (
    <Card
      about={about}
      tone={findings.length === 0 && tone !== "running" ? "measured" : tone}
      answer={answer}
      findings={findings}
      details={details}
    >
      <Facts rows={endpoints.map((endpoint) => [`IPv${endpoint.version}`, <EndpointLines endpoint={endpoint} />])} />
      <Notice>
        {awaited &&
          "The server fetches its IP data in the background, and does not have it all yet. Test again in a minute."}
      </Notice>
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

export function credit({ name, date, date_is_of_download: isOfDownload }: Source): string {
  return `${name}, ${isOfDownload ? "downloaded " : ""}${date}`;
}

export function detailFacts({ scope, location, network }: Endpoint): Fact[] {
  const facts: Fact[] = [["Kind of address", scope]];
  if (location.status === "known") {
    const { latitude, longitude, accuracy_radius_km: radius } = location;
    facts.push(
      ["Country code", location.country_code],
      ["Subdivision", location.subdivision],
      ["City", location.city],
      ["Coordinates", latitude === undefined || longitude === undefined ? undefined : `${latitude}, ${longitude}`],
      ["Accuracy radius", radius === undefined ? undefined : `${radius} km`],
      [
        "Time zone",
        location.time_zone && location.time_zone + (location.time_zone_estimated ? " (estimated from the place)" : ""),
      ],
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
