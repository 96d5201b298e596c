import type { VNode } from "preact";
import { isAlarm } from "../rules/finding";
import type { State } from "../state";
import { type About, Card, outcome } from "./card";

const about: About = {
  id: "consistency",
  title: "Consistency",
  measured:
    "The results on this page, compared with each other. Addresses and resolvers are compared in their own cards.",
  means: "A mismatch exposes no address, but tells a site that something is being disguised.",
  cannot: "Why two values differ. Travel, a proxy and privacy settings all cause honest differences.",
};

export function ConsistencyCard({ state }: { state: State }): VNode {
  const { findings, tone } = outcome(state, "device");
  // Some of these many rules always lack an input, and each line says so itself.
  return <Card about={about} findings={findings} tone={tone === "running" || isAlarm(tone) ? tone : "measured"} />;
}
