import type { VNode } from "preact";
import { resultIn } from "../rules/answer";
import { isAlarm } from "../rules/finding";
import type { State } from "../state";
import { type About, Card, Findings } from "./card";
import { count } from "./parts";

const about: About = {
  id: "consistency",
  title: "Does your browser contradict itself?",
  measured: "What your browser says about itself, compared with how it behaves and with where your address is.",
  means: "A mismatch exposes no address, but tells a site that something is being disguised.",
  cannot: "Why two values differ. Travel, a proxy and privacy settings all cause honest differences.",
};

export function ConsistencyCard({ state }: { state: State }): VNode {
  const { findings, tone } = resultIn(state, "device");
  if (tone === "running") return <Card about={about} tone={tone} />;
  // Some of these many rules always lack an input. Those and the ones that agree are for the details.
  const notable = findings.filter(({ status }) => isAlarm(status) || status === "informational");
  const others = findings.filter((finding) => !notable.includes(finding));
  const made = findings.filter(({ status }) => status !== "unknown").length;
  const details = <Findings findings={others} />;
  if (isAlarm(tone)) return <Card about={about} tone={tone} findings={notable} details={details} />;
  if (made === 0) return <Card about={about} tone="unavailable" details={details} />;
  return (
    <Card about={about} tone="measured" label="No mismatch found" findings={notable} details={details}>
      <p>
        No mismatch found in {count(made, "comparison")}.
        {made < findings.length && ` Another ${findings.length - made} could not be made.`}
      </p>
    </Card>
  );
}
