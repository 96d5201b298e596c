// The page of one of the report's tests.
import type { VNode } from "preact";
import { busyNotice } from "../api/busy";
import { exposed, possiblyExposed, remediesOf } from "../rules/answer";
import { problemsOf } from "../rules/problems";
import { cautionOf, coverOf } from "../rules/summary";
import type { State, Test } from "../state";
import { Notice } from "./card";
import { DeviceCards } from "./device";
import { DNSCard } from "./dns";
import { IPCard } from "./ip";
import { IPv6Card } from "./ipv6";
import { CoverContext, Icon } from "./parts";
import { AdviceOnDNS, hasNoteOnDNS, Remedies } from "./remedies";
import { VPNCard } from "./vpn";
import { WebRTCCard } from "./webrtc";

type View = (props: { state: State }) => VNode;

const Device: View = ({ state }) => <DeviceCards device={state.device} running={state.running.includes("device")} />;

export interface Single {
  /** A comparison needs the web addresses, and one with a baseline their classification too. */
  tests: Test[];
  cards: View[];
}

export const singles: Record<string, Single> = {
  webrtc: { tests: ["web", "vpn", "webrtc"], cards: [WebRTCCard, IPCard] },
  "dns-leak": { tests: ["web", "vpn", "dns"], cards: [DNSCard, IPCard] },
  vpn: { tests: ["web", "vpn"], cards: [VPNCard, IPCard] },
  ipv6: { tests: ["web", "vpn"], cards: [IPv6Card, IPCard] },
  fingerprint: { tests: ["device"], cards: [Device] },
};

export function SinglePage({ state, single }: { state: State; single: Single }): VNode {
  const onLoopback = state.page.outside && single.tests.includes("web");
  return (
    <CoverContext.Provider value={coverOf(state)}>
      <div id="report" data-state={state.running.length > 0 ? "running" : "done"}>
        <h2 class="sr-only">Result</h2>
        <Notice>{state.isWaiting ? busyNotice : state.failure}</Notice>
        <Caution state={state} />
        <div class="cards">
          {single.cards.map((Card) => (
            <Card state={state} />
          ))}
        </div>
        <p class="spaced">
          {onLoopback
            ? "This server is on your own computer, so nothing here crossed the internet. To test your real connection, use "
            : "This is one test. To see whether anything leaks, run "}
          <a href="/">the full report</a>.
        </p>
      </div>
    </CoverContext.Provider>
  );
}

/** One test that agrees with itself must not reassure someone who is exposed. */
function Caution({ state }: { state: State }): VNode | null {
  const caution = cautionOf(state);
  if (!caution) return hasNoteOnDNS(state) ? <AdviceOnDNS state={state} /> : null;
  const [tone, headline, detail] = caution;
  const problems = problemsOf(state);
  const { word, colour } = tone === "leak" ? exposed : possiblyExposed;
  return (
    <section class={`summary caution tone-${colour}`} id="caution" data-tone={tone} aria-labelledby="caution-title">
      <div role="status">
        <div class="summary-head">
          <Icon tone={colour} />
          <h2 id="caution-title">{word}</h2>
        </div>
        <p>
          <b>{headline}.</b> {problems.map(({ sentence }) => sentence).join(" ") || detail}
        </p>
      </div>
      <Remedies remedies={remediesOf(state)} />
    </section>
  );
}
