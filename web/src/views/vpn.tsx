import type { VNode } from "preact";
import type { Classification, Indicator, Profile } from "../api/types.gen";
import { resultIn } from "../rules/answer";
import { hasPublicAddress, isDisguise } from "../rules/sightings";
import type { State } from "../state";
import { type About, Card, Notice, UnavailableCard } from "./card";
import { credit } from "./ip";
import { breakable, type Fact, Facts } from "./parts";

const about: About = {
  id: "vpn",
  title: "Can sites tell that you use a VPN?",
  measured: "What lists of VPN servers say about your address, and what its name and its company’s name suggest.",
  means: "Sites run checks like these to block or challenge visitors. Being detected is not a leak.",
  cannot: "Every VPN. Lists are incomplete, and a residential proxy looks like any home.",
};

const verdictNames: Record<string, string> = {
  vpn_or_hosting: "Likely a VPN or hosting",
  tor: "A Tor exit",
  home_or_mobile: "Looks like a home or mobile connection",
  unclear: "Unclear",
};

const statusNames: Record<string, string> = { detected: "Detected", not_detected: "Not detected", unknown: "Unknown" };

function indicators(c: Classification): [name: string, indicator: Indicator][] {
  return [
    ["VPN", c.vpn],
    ["Proxy", c.proxy],
    ["Tor", c.tor],
    ["Hosting", c.hosting],
    ["Relay", c.relay],
    ["Residential proxy", c.residential_proxy],
  ];
}

export function VPNCard({ state }: { state: State }): VNode {
  const { profiles, running } = state;
  if (!hasPublicAddress(state) && !running.includes("vpn")) {
    return <UnavailableCard about={about} reason="Not tested. It takes a public address." />;
  }
  const { findings } = resultIn(state, "vpn");
  const tone = running.includes("vpn") ? "running" : profiles.length > 0 ? "measured" : "unknown";
  const label = profiles.some(isDisguise) ? "Yes" : "No sign of one";
  const details = profiles.length > 0 && profiles.map((profile) => <Details profile={profile} />);
  return (
    <Card
      about={about}
      tone={tone}
      label={tone === "measured" ? label : undefined}
      findings={findings}
      details={details}
    >
      <Notice>{tone === "unknown" && "The server did not classify your address."}</Notice>
      <Facts
        rows={profiles.map(({ version, classification }) => [
          `IPv${version}`,
          <Verdict classification={classification} />,
        ])}
      />
    </Card>
  );
}

export function Verdict({ classification: { verdict, reasons, summary } }: { classification: Classification }): VNode {
  return (
    <>
      <b class="stacked">{verdictNames[verdict]}</b>
      {(reasons.length > 0 ? reasons : [summary]).map((reason) => (
        <span class="line">{reason}</span>
      ))}
    </>
  );
}

function Details({ profile: { address, classification } }: { profile: Profile }): VNode {
  return (
    <>
      <h4>{breakable(address)}</h4>
      <Facts rows={classificationFacts(classification)} />
    </>
  );
}

export function classificationFacts(c: Classification): Fact[] {
  const outOf100 = (value: number | undefined): string | undefined =>
    value === undefined ? undefined : `${value} of 100`;
  const indicator = ([name, { status, reason, sources }]: [string, Indicator]): Fact => [
    name,
    <>
      <b class="stacked">{statusNames[status]}</b>
      <span class="line">{reason}</span>
      {sources.some((source) => !reason.includes(source.name)) && (
        <span class="line">From {sources.map(credit).join("; ")}</span>
      )}
    </>,
  ];
  return [
    ["Reverse DNS", c.reverse_dns.name ?? c.reverse_dns.status.replace("_", " ")],
    ...indicators(c).map(indicator),
    ["Network type", c.network_type === "isp" ? "internet provider" : c.network_type],
    ["Service", c.operator],
    ["Confidence", outOf100(c.confidence)],
    ["Risk", outOf100(c.risk)],
  ];
}
