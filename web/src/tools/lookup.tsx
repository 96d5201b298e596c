import type { VNode } from "preact";
import { lookUp } from "../api/client";
import type { Profile } from "../api/types.gen";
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
      run={async (values) => lookUp(required(values, "address"), { reverseDNS: true })}
      show={(profile) => <Found profile={profile} />}
    />
  );
}

function Found({ profile }: { profile: Profile }): VNode {
  const { address, name, addresses = [], scope, location, classification } = profile;
  const others = addresses.slice(1).map((other) => <code class="stacked">{breakable(other)}</code>);
  const { latitude, longitude } = location.status === "known" ? location : {};
  return (
    <Result title={breakable(name ?? address)}>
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
