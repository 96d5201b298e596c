import type { VNode } from "preact";
import type { LargePackets } from "../probes/packets";
import type { Answer } from "../rules/answer";
import { scoreIPv6 } from "../rules/reach";
import type { State } from "../state";
import { type About, Card, UnavailableCard } from "./card";
import { Facts } from "./parts";

const about: About = {
  id: "ipv6",
  title: "IPv6",
  measured:
    "The internet has two kinds of address, the older IPv4 and the newer IPv6. This tries each, and sees which your browser prefers.",
  means:
    "The score rates how ready your connection is for IPv6. A low one is no privacy problem: many VPNs block IPv6 on purpose.",
  cannot: "Whether other IPv6 sites work for you.",
};

export function IPv6Card({ state }: { state: State }): VNode {
  if (state.running.includes("web") && !state.page.local) return <Card about={about} tone="running" />;
  const score = scoreIPv6(state);
  if (!score) {
    const hasBoth = state.plan?.paths.filter((path) => path.http).length === 2;
    if (hasBoth && !state.failure) return <WithoutScore state={state} />;
    const reason = state.failure ?? "Not scored. It takes a public server with both an IPv4 and an IPv6 address.";
    return <UnavailableCard about={about} reason={reason} />;
  }
  return (
    <Card about={about} tone="measured" answer={warningOfLoss(state)}>
      <p class="score">
        <b>{score.points}</b> out of 10
      </p>
      <Facts
        rows={score.parts.map(({ name, points, earned }) => [
          name,
          earned ? `Yes, ${points} of ${points}` : `No, 0 of ${points}`,
        ])}
      />
      <LargePacketResult result={state.largePackets} />
    </Card>
  );
}

function warningOfLoss({ largePackets }: State): Answer | undefined {
  return largePackets?.includes("lost") ? { word: "Some sites may hang", colour: "warning" } : undefined;
}

/** For a site that has no name with both kinds of address, and so cannot see which one a browser prefers. */
function WithoutScore({ state }: { state: State }): VNode {
  const answers = (version: number): string =>
    state.connections.some(({ ip }) => ip.version === version) ? "Yes" : "No";
  return (
    <Card about={about} tone="measured" answer={warningOfLoss(state)}>
      <Facts
        rows={[
          ["IPv4 answers", answers(4)],
          ["IPv6 answers", answers(6)],
        ]}
      />
      <p>Not scored. This site cannot see which of the two your browser prefers.</p>
      <LargePacketResult result={state.largePackets} />
    </Card>
  );
}

const largePacketWords: Record<LargePackets, string> = {
  pass: "They get through in both directions.",
  untested: "Not tested, because IPv6 gave no steady answer.",
  "lost-sending": "Those that you send are lost, while small ones get through.",
  "lost-receiving": "Those sent to you are lost, while small ones get through.",
  "probably-lost":
    "They are probably lost. Small ones get through, but a secure connection, which starts with large ones, hangs. A firewall that blocks only web traffic looks the same.",
};

function LargePacketResult({ result }: { result: LargePackets | undefined }): VNode {
  return (
    <div data-large-packets={result}>
      <p>
        <b>Large packets over IPv6.</b> Data travels in pieces called packets.{" "}
        {result ? largePacketWords[result] : "Testing…"}
      </p>
      {result?.includes("lost") && (
        <p class="notice">
          This is no leak, but some sites will hang or load only in part. In the settings of your VPN or tunnel, lower
          “MTU”, the size of its largest packet, to 1280. In a WireGuard file, put <code>MTU = 1280</code> under{" "}
          <code>[Interface]</code>. Then reconnect and test again.
        </p>
      )}
    </div>
  );
}
