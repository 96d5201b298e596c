import type { VNode } from "preact";
import { hasPublicAddress } from "../rules/sightings";
import type { State } from "../state";
import { type About, Card, outcome } from "./card";
import { Facts, Table } from "./parts";

const about: About = {
  id: "headers",
  title: "Request notes (headers)",
  measured:
    "The notes that came with your request for this page. Your browser describes itself there, and a proxy can add your address.",
  means: "Sites read your browser, system and languages from these. An unusual mix makes you easier to pick out.",
  cannot:
    "Whether any of it is true: a browser may send anything. The values of cookies and credentials are dropped on arrival.",
};

export function HeadersCard({ state }: { state: State }): VNode {
  const { http, headers, pseudo_headers: pseudo } = state.page.connection;
  const { findings, tone, answer } = outcome(state, "headers");
  const hints = http.client_hints;
  const details = (
    <Table
      title={
        http.version === "HTTP"
          ? "Headers, as this server’s proxy passed them on"
          : `${http.version} headers, in the order and case sent`
      }
      columns={["Name", "Value"]}
      rows={[...pseudo, ...headers].map(({ name, value, redacted }) => [
        <code>{name}</code>,
        redacted ? <i>Sent; value dropped</i> : value,
      ])}
    />
  );
  return (
    <Card
      about={about}
      tone={tone === "consistent" ? "measured" : tone}
      answer={hasPublicAddress(state) ? answer : undefined}
      findings={findings}
      details={details}
    >
      <Facts
        rows={[
          ["User-Agent", http.user_agent || "Not sent"],
          ["Accept-Language", http.accept_language || "Not sent"],
          ["Client Hints", Object.keys(hints).length === 0 ? "Not sent" : undefined],
          ["Sec-CH-UA", hints.sec_ch_ua],
          ["Sec-CH-UA-Mobile", hints.sec_ch_ua_mobile],
          ["Sec-CH-UA-Platform", hints.sec_ch_ua_platform],
        ]}
      />
    </Card>
  );
}
