import type { VNode } from "preact";
import type { Endpoint } from "../api/types.gen";
import { operatorName } from "../rules/relation";
import { webEndpoints } from "../rules/sightings";
import type { State } from "../state";
import { Copyable } from "./parts";
import { placeName } from "./place";

const longestIPv4 = "255.255.255.255".length;

export function Hero({ state }: { state: State }): VNode {
  const endpoints = webEndpoints(state);
  const unseen = state.page.local ? [] : [4, 6].filter((v) => !endpoints.some(({ version }) => version === v));
  return (
    <section class="hero" aria-labelledby="hero-title">
      <h2 id="hero-title" class="eyebrow">
        {state.outside?.addresses.length ? "The internet sees this computer as" : "This site sees you as"}
      </h2>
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
  if (scope === "loopback") return "This computer, talking to itself";
  if (scope !== "public") return `Not a public address (${scope})`;
  const company = network.status === "known" ? (network.organization ?? operatorName(network)) : undefined;
  return [placeName(location), company].filter(Boolean).join(" · ") || "Place and company unknown";
}

function whyUnseen({ plan, running }: State, version: number): string {
  if (running.includes("web")) return "Checking…";
  if (!plan) return "Not tested";
  if (!plan.paths.some((path) => path.version === version)) return "Not tested: this server has no such address";
  return "No request got through";
}
