import type { VNode } from "preact";
import type { Report, Resolver } from "../api/types.gen";
import { habitsOf } from "../rules/habits";
import { describe } from "../rules/relation";
import { sightings } from "../rules/sightings";
import type { State } from "../state";
import { type About, Card, Notice, outcome, UnavailableCard } from "./card";
import { EndpointLines } from "./ip";
import { breakable, count, type Fact, Facts, list } from "./parts";
import { countryName } from "./place";
import { checkCommand } from "./remedies";

const about: About = {
  id: "dns",
  title: "Site look-ups (DNS)",
  measured:
    "Before it opens a site, your device asks a service called a resolver for the site’s address. This shows which resolver that is.",
  means:
    "That resolver learns every site you visit. Behind a VPN it should be the VPN’s or one that you chose, never your own provider’s.",
  cannot: "The resolver named in your settings, which may pass questions on, or whether your questions are encrypted.",
};

/** A large resolver asks from dozens of addresses; the rest are in the details. */
const shownResolvers = 4;

export function DNSCard({ state }: { state: State }): VNode {
  const { plan, report, lookups, page, askedOutside } = state;
  if (page.no_zone) {
    const reason =
      "Not tested. This site cannot test DNS, because it is not the name server of a domain. " +
      `Use a site that has a DNS leak test, or run this on your computer: ${checkCommand()}`;
    return <UnavailableCard about={about} reason={reason} />;
  }
  if (plan?.dns_names.length === 0 && !askedOutside) {
    const reason = page.local
      ? `Not tested. Resolvers, which look up sites’ addresses for you, cannot reach a server on your own computer.${page.outside ? " “Test my real connection” uses public ones." : ""}`
      : "Not tested. This server has its DNS test turned off.";
    return <UnavailableCard about={about} reason={reason} />;
  }
  const resolvers = sightings(state)?.resolvers ?? [];
  const more = resolvers.length - shownResolvers;
  const details = report && (
    <>
      <Facts
        rows={[
          [
            "Look-up method",
            askedOutside ? "Public services that name the resolver that asks them" : list(lookups.methods),
          ],
        ]}
      />
      {resolvers.map((resolver) => (
        <ResolverDetails resolver={resolver} visit={report} />
      ))}
    </>
  );
  return (
    <Card about={about} {...outcome(state, "dns")} details={details}>
      <Notice>{state.failure}</Notice>
      {report && (
        <Facts
          rows={[
            ...resolvers
              .slice(0, shownResolvers)
              .map((resolver) => ["Resolver", <EndpointLines endpoint={resolver} />] as const),
            ["Also", more > 0 ? `${count(more, "more address", "more addresses")}, in the details` : undefined],
            ["Names seen", askedOutside ? undefined : `${report.dns_probes_seen} of ${lookups.names}`],
          ]}
        />
      )}
    </Card>
  );
}

function ResolverDetails({ resolver, visit }: { resolver: Resolver; visit: Report }): VNode {
  const fallbackOnly = resolver.probes.every((probe) => probe === "slow" || probe === "fail");
  // Only our own name server sees the queries themselves.
  const queries: Fact[] = [
    ["Questions asked", resolver.queries],
    ["Kinds of question", list(Object.entries(resolver.query_types).map(([type, n]) => `${type} × ${n}`))],
    ["Names asked for", resolver.probes_seen],
    ["Role", fallbackOnly ? "Seen only when an answer was slow or failed" : undefined],
    ...habitsOf(resolver, visit),
  ];
  const subnets = resolver.client_subnets.map((subnet) => describe({ ...subnet, address: subnet.prefix }));
  return (
    <>
      <h4>{breakable(describe(resolver))}</h4>
      <Facts
        rows={[
          ["Asked over", `IPv${resolver.version}`],
          ["Country", countryName(resolver.location) ?? "Unknown"],
          ...(resolver.queries > 0 ? queries : []),
          ["Part of your address that it tells sites", list(subnets)],
        ]}
      />
    </>
  );
}
