// Puts into words what the form of a resolver's queries showed. None of it is a leak.
import type { Report, Resolver } from "../api/types.gen";

type Visit = Pick<Report, "resolvers" | "truncated">;

export function habitsOf(resolver: Resolver, visit: Visit): [label: string, answer: string][] {
  return [
    ["How it asked this server", resolver.transports.map(transport).join(", and ")],
    ["Largest answer it takes in one message (EDNS size)", answerSize(resolver)],
    ["Tells each server only the part of a name that it needs (name minimisation)", minimisation(resolver, visit)],
    ["Mixes capitals into names, so answers are harder to forge (case randomisation)", letterCase(resolver)],
  ];
}

function transport(name: string): string {
  return name === "tcp" ? "Over a connection (TCP)" : "In single messages (UDP)";
}

function answerSize({ edns, edns_size }: Resolver): string {
  if (!edns) return "512 bytes, since it named no size";
  return edns_size ? `${edns_size} bytes` : "Could not tell";
}

function minimisation(resolver: Resolver, { resolvers, truncated }: Visit): string {
  if (resolver.shortened_name) return "Yes";
  // A resolver with many addresses may have sent the shortened names from another one.
  const mayHaveShortened = truncated || resolvers.some((other) => other.shortened_name);
  return resolver.whole_name && !mayHaveShortened ? "No, not with this server" : "Could not tell";
}

function letterCase({ mixed_case, lower_case }: Resolver): string {
  if (mixed_case) return lower_case ? "For some questions" : "Yes";
  return lower_case ? "No, not with this server" : "Could not tell";
}
