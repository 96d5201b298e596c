import { parseAddress, scopeOf } from "./address";

export const candidateTypes = ["host", "srflx", "relay", "prflx", "unknown"] as const;

export type CandidateType = (typeof candidateTypes)[number];

export interface Candidate {
  type: CandidateType;
  address: string;
  port?: number;
  protocol?: string;
  relatedAddress?: string;
  relatedPort?: number;
  tcpType?: string;
  raw: string;
}

/** "obfuscated" is a random .local name that stands in for an address. */
export type AddressClass = "public" | "local" | "obfuscated" | "hostname";

type Fields = Pick<RTCIceCandidate, "candidate"> & Partial<RTCIceCandidate>;

/** Takes each field from the browser's own parsing, and where that has none from the line (RFC 8839, section 5.1). */
export function readCandidate(fields: Fields): Candidate {
  const [, , protocol, , address, port, ...rest] = fields.candidate.trim().split(/\s+/);
  const extension = (name: string): string | undefined => {
    const at = rest.findIndex((word, index) => index % 2 === 0 && word.toLowerCase() === name);
    return at < 0 ? undefined : rest[at + 1];
  };
  const type = (fields.type || extension("typ"))?.toLowerCase();
  const relatedAddress = fields.relatedAddress || extension("raddr");
  // Browsers hide a related address by sending the unspecified one.
  const related = relatedAddress !== undefined && parseAddress(relatedAddress)?.value !== 0n;
  return {
    type: candidateTypes.find((known) => known === type) ?? "unknown",
    address: withoutBrackets(fields.address || address || ""),
    port: fields.port ?? toPort(port),
    protocol: (fields.protocol || protocol)?.toLowerCase(),
    relatedAddress: related ? withoutBrackets(relatedAddress) : undefined,
    relatedPort: related ? (fields.relatedPort ?? toPort(extension("rport"))) : undefined,
    tcpType: fields.tcpType || extension("tcptype"),
    raw: fields.candidate,
  };
}

function withoutBrackets(address: string): string {
  return address.replace(/^\[(.*)\]$/, "$1");
}

function toPort(text: string | undefined): number | undefined {
  return text !== undefined && /^\d{1,5}$/.test(text) ? Number(text) : undefined;
}

export function classify(text: string, treatAsPublic: readonly string[]): AddressClass {
  const address = parseAddress(text);
  if (address) return scopeOf(address, treatAsPublic) === "public" ? "public" : "local";
  return /\.local\.?$/i.test(text) ? "obfuscated" : "hostname";
}
