import type { LocationSection } from "../api/types.gen";

const regions = new Intl.DisplayNames(["en"], { type: "region" });

/** Some data sets give only a country's code. */
export function countryName(location: LocationSection | undefined): string | undefined {
  if (location?.status !== "known") return undefined;
  const code = location.country_code;
  return location.country ?? (code && /^[A-Z]{2}$/.test(code) ? regions.of(code) : code);
}

export function placeName(location: LocationSection | undefined, withSubdivision = false): string | undefined {
  if (location?.status !== "known") return undefined;
  const parts = [location.city, withSubdivision ? location.subdivision : undefined, countryName(location)];
  return parts.filter(Boolean).join(", ");
}
