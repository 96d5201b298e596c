// Hides addresses and cities in the sentences of an export.
//
// A gap must not show what filled it. Anyone can complete "T-[hidden] USA", or look up the AS number beside
// "[hidden] Cable". So an operator or a sentence that names the city is hidden whole, or else left as it is.
import type { LocationSection } from "../api/types.gen";
import { parseAddress } from "../rules/address";
import { operatorName, type Source } from "../rules/relation";
import { sightings, webEndpoints } from "../rules/sightings";
import type { State } from "../state";
import { countryName } from "../views/place";

const hidden = "[hidden]";

/** The last five are older names, which some systems still give. */
const timeZone =
  /\b(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific|Brazil|Canada|Chile|Mexico|US)\/[\w/+-]+/g;

/** Keeps the first number of each IP address in a text. */
export function maskAddresses(text: string): string {
  return text.replace(/(\d{1,3})(?:\.\d{1,3}){3}/g, "$1.x.x.x").replace(/[0-9a-f]*:[0-9a-f:]+/gi, (token) => {
    const colon = /[^:]:$/.test(token) ? ":" : ""; // the sentence's, not the address's
    return parseAddress(token.slice(0, token.length - colon.length))
      ? `${token.split(":")[0] || "0"}:x:x::x${colon}`
      : token;
  });
}

/** Matches a name where it is no part of a longer word. A hyphen joins words. */
function standingAlone(name: string, flags = ""): RegExp {
  const literal = name.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return new RegExp(`(^|[^\\p{L}\\p{N}-])${literal}(?![\\p{L}\\p{N}-])`, `u${flags}`);
}

/** How letters that are more than a plain one with an accent are written in ASCII. */
const plainLetters: Record<string, string> = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", ı: "i" };

/** A name's words, in a form that its usual spellings share: Köln, KOLN and Koeln are the same. */
function plainWords(name: string): string[] {
  const plain = name
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .toLowerCase()
    .replace(/[ßæœøłđðı]/g, (letter) => plainLetters[letter] ?? letter)
    .replace(/([aou])e/g, "$1")
    .replace(/\b(saint|sankt)\b/g, "st");
  return plain.match(/\p{L}+/gu) ?? [];
}

/** Places that are also words in the names of national carriers. Hiding such a carrier would point to the place. */
const carrierWords = ["mobile", "orange", "liberty", "frontier", "enterprise", "charter", "central"];

/** A name of this many letters is not inside a longer word by chance. */
const distinctLength = 6;

function isNamedAfter(operator: string, place: string): boolean {
  const words = plainWords(operator);
  // Operators leave out what tells a city from its namesakes, as in Frankfurt am Main.
  const [shortName = place] = place.split(/[(,/]|[ -](?:am|an|upon|sur)[ -]/);
  const wanted = plainWords(shortName).join("");
  if (wanted === "") return false;
  if (carrierWords.includes(wanted)) {
    return new RegExp(`\\bof ${wanted}\\b|\\b${wanted} (city|county)\\b`).test(words.join(" "));
  }
  if (wanted.length >= distinctLength) return words.join("").includes(wanted);
  return words.some((_, first) => words.some((_, last) => words.slice(first, last + 1).join("") === wanted));
}

/** A city state is left out: its name stays visible as the country's. */
function placesWithinCountry(location: LocationSection | undefined): string[] {
  if (location?.status !== "known") return [];
  return [location.city, location.subdivision].flatMap((name) => (name && name !== countryName(location) ? name : []));
}

/** Each way in which a sentence may name a source's operator, the longest first. */
function namesOfOperator({ network }: Source): string[] {
  if (network?.status !== "known") return [];
  return [operatorName(network), network.organization, `AS${network.asn}`].flatMap((name) => name || []);
}

function sourcesOf(state: State): Source[] {
  const seen = sightings(state);
  const resolvers = seen?.resolvers ?? [];
  const remembered = typeof state.baseline === "object" ? state.baseline : undefined;
  return [
    webEndpoints(state),
    seen?.stun ?? [],
    seen?.quic ?? [],
    resolvers,
    resolvers.flatMap(({ client_subnets: subnets }) => subnets ?? []),
    state.exposed,
    state.page.forwarded ?? [],
    remembered?.addresses ?? [],
    remembered?.resolvers ?? [],
  ].flat();
}

export function masker(state: State): (text: string) => string {
  const hostNames = state.profiles.flatMap(({ classification }) => classification.reverse_dns.name || []);
  return maskerOf(sourcesOf(state), hostNames);
}

/** Masks texts that may name these sources, their operators, their places or these hosts. */
export function maskerOf(sources: Source[], hostNames: string[]): (text: string) => string {
  const places = [...new Set(sources.flatMap(({ location }) => placesWithinCountry(location)))];
  const isLocal = ([name = ""]: string[]): boolean => places.some((place) => isNamedAfter(name, place));
  const operators = sources.map(namesOfOperator);
  const localOperators = operators.filter(isLocal);
  const shownOperators = operators.filter((names) => !isLocal(names)).flat();
  const namesPlace = (text: string): boolean => {
    let rest = text;
    for (const name of shownOperators) {
      if (!places.includes(name)) rest = rest.replaceAll(name, "");
    }
    return places.some((place) => standingAlone(place).test(rest));
  };
  const names = [...hostNames.map((name) => name.replace(/\.$/, "")), ...localOperators.flat()];
  return (text) => {
    let rest = text.replace(timeZone, `$1/${hidden}`);
    for (const name of names) rest = rest.replace(standingAlone(name, "g"), `$1${hidden}`);
    return namesPlace(rest) ? hidden : maskAddresses(rest);
  };
}
