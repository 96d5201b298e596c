import type { VNode } from "preact";
import { lookUp } from "../api/client";
import type { Endpoint, Profile } from "../api/types.gen";
import { detailFacts, EndpointLines } from "../views/ip";
import { breakable, Facts } from "../views/parts";
import { placeName } from "../views/place";
import { classificationFacts, Verdict } from "../views/vpn";
import { Check, ownAddress, Result, required, type ToolProps } from "./form";
import { PlaceMap } from "./map";
import { meaningOf } from "./scopes";

export function LookupTool({ page }: ToolProps): VNode {
  return (
    <Check
      fields={[{ name: "address", label: "Address or host name", initial: ownAddress(page), example: "example.com" }]}
      action="Look up"
      startsFromLink
      run={async (values) => lookUpEach(required(values, "address"))}
      linkOf={([first]) => ({ address: first.name ?? first.address })}
      show={([first, ...others]) => <Found profile={first} others={others} />}
    />
  );
}

/** A large site may have dozens of addresses. Those beyond this many are listed without their owners. */
const mostDescribed = 12;

async function lookUpEach(host: string): Promise<[Profile, ...Endpoint[]]> {
  const first = await lookUp(host, { reverseDNS: true });
  const rest = (first.addresses ?? []).slice(1, mostDescribed);
  return [first, ...(await Promise.all(rest.map((address) => lookUp(address, { reverseDNS: false }))))];
}

export function FailedLookUp({ profile }: { profile: Profile }): VNode | null {
  const [failed] = profile.failed_types ?? [];
  if (!failed) return null;
  return (
    <p class="notice">
      The look-up of its {failed} records failed, so it may have IPv{failed === "A" ? 4 : 6} addresses too.
    </p>
  );
}

function Found({ profile, others: described }: { profile: Profile; others: Endpoint[] }): VNode {
  const { address, name, addresses = [], scope, location, classification } = profile;
  const others = [
    ...described.map((endpoint) => (
      <div>
        <EndpointLines endpoint={endpoint} />
      </div>
    )),
    ...addresses.slice(1 + described.length).map((other) => <code class="stacked">{breakable(other)}</code>),
  ];
  const { latitude, longitude } = location.status === "known" ? location : {};
  return (
    <Result title={breakable(name ?? address)}>
      <FailedLookUp profile={profile} />
      {scope === "public" ? (
        <>
          {latitude !== undefined && longitude !== undefined && (
            <PlaceMap latitude={latitude} longitude={longitude} name={placeName(location) ?? address} />
          )}
          <Facts
            rows={[
              ["Address", <EndpointLines endpoint={profile} />],
              ["Other addresses", others.length > 0 ? others : undefined],
              ["Verdict", <Verdict classification={classification} />],
              ...detailFacts(profile),
              ...classificationFacts(classification),
            ]}
          />
        </>
      ) : (
        <Facts
          rows={[
            ["Address", <code>{breakable(address)}</code>],
            ["Other addresses", others.length > 0 ? others : undefined],
            ["Kind of address", scope],
            ["What that means", `${meaningOf(scope)} It has no owner or place, so it was not looked up.`],
          ]}
        />
      )}
    </Result>
  );
}
