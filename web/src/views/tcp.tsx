import type { VNode } from "preact";
import type { TCP } from "../api/types.gen";
import type { State } from "../state";
import { type About, Card, Notice, UnavailableCard } from "./card";
import { copyFact, count, type Fact, Facts, hashFact, list, yesNo } from "./parts";

const about: About = {
  id: "tcp",
  title: "TCP",
  measured: "The very first packet, the SYN, of this page’s connection.",
  means:
    "Your operating system writes it, not your browser, so it hints at which system you run. A small segment size often comes from a tunnel.",
  cannot:
    "Your own system, if a proxy connects for you. Routers and VPNs can rewrite these fields, and the hop count is an estimate.",
};

export function TCPCard({ state }: { state: State }): VNode {
  const { tcp, ip } = state.page.connection;
  if (tcp.status !== "observed") return <UnavailableCard about={about} reason={tcp.reason} />;
  const other = state.connections.find((connection) => connection.ip.version !== ip.version)?.tcp;
  const details = [tcp, other].map(
    (syn) =>
      syn?.status === "observed" && (
        <>
          <h4>Over IPv{syn.ip_version}</h4>
          <Facts rows={detailFacts(syn)} />
        </>
      ),
  );
  return (
    <Card about={about} tone="measured" details={details}>
      <Facts
        rows={[
          hashFact(tcp),
          ["Options", list(tcp.options)],
          ["Segment size", tcp.mss ?? "Not sent"],
          ["TTL", ttl(tcp)],
        ]}
      />
      {ip.scope === "loopback" && (
        <Notice>On loopback the window and segment size are larger than on a real network.</Notice>
      )}
    </Card>
  );
}

function ttl(tcp: TCP): string {
  return `${tcp.ttl}: probably ${tcp.estimated_initial_ttl} at the start, ${count(tcp.estimated_hops, "hop")} away`;
}

function detailFacts(tcp: TCP): Fact[] {
  return [
    copyFact(`IPv${tcp.ip_version} canonical string`, tcp.canonical),
    copyFact(`IPv${tcp.ip_version} hash`, tcp.hash),
    ["Window", tcp.window],
    ["Segment size (MSS)", tcp.mss ?? "Not sent"],
    ["Window scale", tcp.window_scale ?? "Not sent"],
    ["SACK permitted", yesNo(tcp.sack_permitted)],
    ["Timestamps", yesNo(tcp.timestamps)],
    ["Fast Open", yesNo(tcp.fast_open)],
    ["ECN flags", tcp.ecn],
    ["Don’t Fragment", tcp.ip_version === 4 ? yesNo(tcp.dont_fragment) : "IPv6 has no such bit"],
    [tcp.ip_version === 4 ? "Time to live" : "Hop limit", ttl(tcp)],
  ];
}
