import type { VNode } from "preact";
import { scoreIPv6 } from "../rules/reach";
import type { State } from "../state";
import { type About, Card, UnavailableCard } from "./card";
import { Facts } from "./parts";

const about: About = {
  id: "ipv6",
  title: "IPv6",
  measured: "Three names of this site: one over IPv4, one over IPv6, and one where your browser chooses.",
  means:
    "The score rates how ready your connection is for IPv6. A low one is no privacy problem: many VPNs block IPv6 on purpose.",
  cannot: "Whether other IPv6 sites work for you.",
};

export function IPv6Card({ state }: { state: State }): VNode {
  if (state.running.includes("web") && !state.page.local) return <Card about={about} tone="running" />;
  const score = scoreIPv6(state);
  if (!score) {
    const reason = state.failure ?? "Not scored. It takes a public server with both an IPv4 and an IPv6 address.";
    return <UnavailableCard about={about} reason={reason} />;
  }
  return (
    <Card about={about} tone="measured">
      <p class="score">
        <b>{score.points}</b> out of 10
      </p>
      <Facts
        rows={score.parts.map(({ name, points, earned }) => [
          name,
          earned ? `Yes, ${points} of ${points}` : `No, 0 of ${points}`,
        ])}
      />
    </Card>
  );
}
