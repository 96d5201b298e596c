import type { VNode } from "preact";
import type { Connection, HTTP3, QUIC } from "../api/types.gen";
import { hasWebTransport } from "../probes/quic";
import type { State } from "../state";
import { type About, Card, Notice, outcome, UnavailableCard } from "./card";
import { breakable, copyFact, type Fact, Facts, hashFact, list, Table, yesNo } from "./parts";

const about: About = {
  id: "quic",
  title: "Fast connections (QUIC)",
  measured:
    "Where a QUIC connection comes from, and how your browser opens it. QUIC is a newer, faster way to reach sites.",
  means:
    "Some VPN set-ups carry only the older way, so QUIC can arrive from your own address. Its details also tell browsers apart.",
  cannot: "Which of two addresses is your own. A missing result may only mean that your network blocks QUIC.",
};

export function QUICCard({ state }: { state: State }): VNode {
  const { plan, report, page } = state;
  if (plan?.paths.every((path) => path.webtransport.length === 0)) {
    return <UnavailableCard about={about} reason="Not tested. This server has QUIC turned off." />;
  }
  const connections = [...(report?.quic ?? [])].sort((a, b) => a.ip.version - b.ip.version);
  const [first] = connections;
  // Between local addresses there is no path to compare, and the fingerprint is the whole result.
  const local = first && page.connection.ip.scope !== "public" && connections.every(({ ip }) => ip.scope !== "public");
  const result = local ? ({ tone: "measured" } as const) : outcome(state, "quic");
  const details = first && connections.map((connection) => <ConnectionDetails connection={connection} />);
  return (
    <Card about={about} {...result} details={details}>
      <Notice>{state.failure ?? (!first && result.tone === "unknown" && whyNone())}</Notice>
      {first && (
        <Facts
          rows={[
            ["From", connections.map(({ ip }) => <code class="stacked">{breakable(ip.address)}</code>)],
            ["Measured by", carrier(first)],
            ["JA4", first.quic.status === "observed" ? copyFact("QUIC JA4", first.quic.ja4)[1] : first.quic.reason],
          ]}
        />
      )}
    </Card>
  );
}

function whyNone(): string {
  return hasWebTransport()
    ? "Your browser tried, and got no answer. Your network or your VPN may block QUIC."
    : "Your browser did not use QUIC this time, and the page cannot make it.";
}

function carrier({ http }: Connection): string {
  return http.method === "CONNECT" ? "WebTransport, whose fingerprints can differ from ordinary HTTP/3" : "HTTP/3";
}

function ConnectionDetails({ connection }: { connection: Connection }): VNode {
  const { ip, quic, http3 } = connection;
  return (
    <>
      <h4>From {breakable(ip.address)}</h4>
      <Facts
        rows={[
          ["Measured by", carrier(connection)],
          ...(quic.status === "observed" ? quicFacts(quic) : [["QUIC", quic.reason] as const]),
          ...(http3.status === "observed" ? http3Facts(http3) : [["HTTP/3", http3.reason] as const]),
        ]}
      />
      {quic.status === "observed" && (
        <Table
          title="Transport parameters, as sent"
          columns={["Id", "Name", "Value"]}
          rows={quic.transport_parameters.map((p) => [p.id_hex, breakable(p.name), p.value ?? p.data_hex])}
        />
      )}
      {http3.status === "observed" && (
        <Table
          title="HTTP/3 settings, as sent"
          columns={["Id", "Name", "Value"]}
          rows={http3.settings.map((setting) => [setting.id_hex, breakable(setting.name), setting.value])}
        />
      )}
    </>
  );
}

function quicFacts(quic: QUIC): Fact[] {
  return [
    hashFact(quic),
    copyFact("QUIC canonical string", quic.canonical),
    copyFact("QUIC JA4", quic.ja4),
    ["QUIC version", quic.version],
    ["Connection ids", `${quic.destination_id_length} bytes destination, ${quic.source_id_length} bytes source`],
    ["Defaults used for", list(quic.defaulted_parameters)],
    ["GREASE parameter", yesNo(quic.grease)],
    ["0-RTT accepted", `${yesNo(quic.zero_rtt_accepted)}; this server has it turned off`],
  ];
}

function http3Facts(http3: HTTP3): Fact[] {
  return [
    hashFact(http3),
    copyFact("HTTP/3 canonical string", http3.canonical),
    ["Reserved setting", yesNo(http3.grease)],
    ["Header order", list(http3.header_order)],
  ];
}
