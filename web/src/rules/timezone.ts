// The browser's time zone against that of its addresses.
import type { Endpoint, Finding, Location } from "../api/types.gen";
import { rule } from "./device-finding";

type Place = Location & { country_time_zones?: string[] };
type Answer = [status: Finding["status"], summary: string];

/** Such as "UTC+05:30", or undefined for a zone or an instant that Intl does not know. */
function offset(timeZone: string, instant: Date): string | undefined {
  try {
    const parts = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }).formatToParts(instant);
    const name = parts.find(({ type }) => type === "timeZoneName")?.value;
    return name?.replace(/^GMT$/, "GMT+00:00").replace("GMT", "UTC");
  } catch {
    return undefined;
  }
}

/** Before standard time each zone kept the solar time of its own city, to the second. */
const beforeStandardTime = new Date(Date.UTC(1800, 0));

/** Engines disagree on whether Intl resolves Asia/Calcutta to Asia/Kolkata, but two names of a zone share its past. */
export function sameZone(a: string, b: string, instant: Date): boolean {
  return [instant, beforeStandardTime].every((at) => offset(a, at) !== undefined && offset(a, at) === offset(b, at));
}

/** Whether it is a zone that browsers give in place of the real one. */
export function isDisguise(zone: string | undefined): boolean {
  return /^((Etc\/)?(UTC|UCT|GMT([+-]?0)?|Universal|Zulu|Greenwich)|Atlantic\/Reykjavik|Iceland)$/.test(zone ?? "");
}

function compare(zone: string, place: Place, instant: Date): Answer | undefined {
  const theirs = place.time_zone && offset(place.time_zone, instant) ? place.time_zone : undefined;
  const national = (place.country_time_zones ?? []).filter((other) => offset(other, instant));
  if (!theirs && national.length === 0) return undefined;

  if (theirs && sameZone(zone, theirs, instant)) return ["consistent", "Your time zone is that of your IP address."];
  const inCountry = national.some((other) => sameZone(zone, other, instant));
  if (isDisguise(zone) && !inCountry) {
    return ["informational", `Your browser gives ${zone} as its time zone, as anti-fingerprinting modes do.`];
  }
  if ((theirs ? [theirs] : national).some((other) => offset(other, instant) === offset(zone, instant))) {
    return ["compatible", "Your time zone and that of your IP address have different names, and show the same time."];
  }
  // A database that knows only the country gives its centre.
  const vague = !theirs || place.time_zone_estimated || !place.city;
  if (inCountry) {
    return vague
      ? ["compatible", `Your time zone, ${zone}, is in your IP address’s country. The data is too rough to say more.`]
      : [
          "informational",
          `Your time zone is ${zone}; your IP address is elsewhere in that country, in the zone ${theirs}.`,
        ];
  }
  if (vague && national.length === 0) return undefined;
  const where = theirs ? `the zone ${theirs}` : (place.country ?? "another country");
  return [
    "mismatch",
    `Your time zone is ${zone}, but your IP address lies in ${where}. Sites take that as a sign of a VPN.`,
  ];
}

/** One finding for all the addresses, since IP data often places a visitor's two families apart. */
export function judgeTimeZone(
  zone: string | undefined,
  instant: Date,
  addresses: Pick<Endpoint, "address" | "location">[],
): Finding {
  const describe = (name: string): string => `${name} (${offset(name, instant) ?? "offset unknown"})`;
  const places = addresses.flatMap(({ address, location }) =>
    location.status === "known" ? [{ address, location }] : [],
  );
  const finding = rule(
    "device.time_zone",
    "IP locations are approximate, and travellers keep their home time. A difference does not show a leak or a VPN.",
    {
      Browser: zone && describe(zone),
      ...Object.fromEntries(
        places.map(({ address, location: { time_zone: name, time_zone_estimated: estimated, country } }) => [
          address,
          name ? `${describe(name)}${estimated ? ", estimated" : ""}` : country,
        ]),
      ),
      "Compared at": instant.toJSON(),
    },
  );
  if (!zone || !offset(zone, instant)) return finding("unknown", "Your browser gave no usable time zone.");

  const answers = places
    .map(({ location }) => compare(zone, location, instant))
    .filter((answer) => answer !== undefined);
  const order = ["consistent", "compatible", "informational", "mismatch"];
  const [best, ...others] = answers.sort(([a], [b]) => order.indexOf(a) - order.indexOf(b));
  if (!best) return finding("unknown", "The time zone of your IP address is not known, so yours was not compared.");
  if (best[0] !== "mismatch" && others.some(([status]) => status === "mismatch")) {
    return finding("informational", `Your time zone, ${zone}, fits one of your IP addresses and not the other.`);
  }
  return finding(...best);
}
