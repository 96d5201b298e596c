import type { VNode } from "preact";
import type { Endpoint } from "../api/types.gen";
import { operatorName } from "../rules/relation";
import { hasPublicAddress, summarise, webEndpoints } from "../rules/summary";
import type { State, Test } from "../state";
import { Findings, outcome } from "./card";
import { Copyable, Icon, toneLabels } from "./parts";
import { placeName } from "./place";

const longestIPv4 = "255.255.255.255".length;

export function Hero({ state }: { state: State }): VNode {
  const endpoints = webEndpoints(state).sort((a, b) => a.version - b.version);
  const unseen = state.page.local ? [] : [4, 6].filter((v) => !endpoints.some(({ version }) => version === v));
  return (
    <section class="hero" aria-labelledby="hero-title">
      <h1 id="hero-title" class="eyebrow">
        This site sees you as
      </h1>
      {endpoints.map((endpoint) => (
        <div class="identity" key={endpoint.address}>
          <p class="address-line">
            <Copyable
              name={`IPv${endpoint.version} address`}
              text={endpoint.address}
              class={endpoint.address.length > longestIPv4 ? "address long" : "address"}
            />
          </p>
          <p class="owner">
            <span class="family">IPv{endpoint.version}</span> {owner(endpoint)}
          </p>
        </div>
      ))}
      {unseen.map((version) => (
        <p class="owner identity">
          <span class="family">IPv{version}</span> {whyUnseen(state, version)}
        </p>
      ))}
    </section>
  );
}

function owner({ scope, location, network }: Endpoint): string {
  if (scope === "loopback") return "Loopback: this computer talking to itself";
  if (scope !== "public") return `Not a public address (${scope})`;
  return [placeName(location), operatorName(network)].filter(Boolean).join(" · ") || "Location and operator unknown";
}

function whyUnseen({ plan, running }: State, version: number): string {
  if (running.includes("web")) return "Checking…";
  if (!plan) return "Not tested";
  if (!plan.paths.some((path) => path.version === version)) return "Not tested: this server has no such address";
  return "No request got through";
}

const checks: [test: Test, card: string, title: string][] = [
  ["web", "ip", "Address"],
  ["webrtc", "webrtc", "WebRTC"],
  ["dns", "dns", "DNS"],
  ["quic", "quic", "QUIC"],
];

/** Progress at a glance, and the way to each card. */
function Checklist({ state }: { state: State }): VNode {
  return (
    <ul class="checklist">
      {checks.map(([test, card, title]) => {
        const { tone } = outcome(state, test);
        return (
          <li>
            <a href={`#${card}`}>
              <Icon tone={tone} />
              {title}
              <span class="sr-only">: {toneLabels[tone]}</span>
            </a>
          </li>
        );
      })}
    </ul>
  );
}

export function SummaryPanel({ state }: { state: State }): VNode {
  const { tone, headline, detail, findings } = summarise(state);
  const { better_url: betterURL, local } = state.page;
  // What agrees is in the cards; the summary is for what needs a look.
  const notable = findings.filter(({ status }) => status !== "consistent" && status !== "compatible");
  return (
    <section class={`summary tone-${tone}`} id="summary" data-tone={tone} aria-labelledby="summary-title">
      <div role="status">
        <div class="summary-head">
          <Icon tone={tone} />
          <h2 id="summary-title">{headline}</h2>
        </div>
        <p>{detail}</p>
      </div>
      {hasPublicAddress(state) && <Checklist state={state} />}
      <Findings findings={notable} />
      <p class="actions">
        <button type="button" onClick={() => location.reload()}>
          Test again
        </button>
        {betterURL && (
          <a href={betterURL}>
            {local ? "Open the HTTPS page for TLS and HTTP/2" : `Some tests work only at ${betterURL}`}
          </a>
        )}
      </p>
    </section>
  );
}
