import { type Address, formatAddress, mask, parseAddress } from "../rules/address";

export interface Subnet {
  version: 4 | 6;
  address: string;
  /** It was typed inside IPv6, after ::ffff:. */
  mapped: boolean;
  length: number;
  network: string;
  last: string;
  netmask: string;
  wildcard: string;
  /** IPv6 has none, nor do an IPv4 /31 (RFC 3021) and /32. */
  broadcast?: string;
  firstHost: string;
  lastHost: string;
  size: bigint;
  hosts: bigint;
  /** Each as ones and zeros, of the address's full width. */
  bits: { address: string; netmask: string; network: string; last: string };
}

/** Its message is for the visitor. */
export class Unreadable extends Error {}

function readAddress(text: string): Address {
  const address = parseAddress(text.replace(/^(\[.*\]|[\d.]+):\d+$/, "$1"));
  if (address) return address;
  if (/^(.*:)?\d+(\.\d+){3}$/.test(text) && /(^|[.:])0\d+\.|\.0\d+$/.test(text)) {
    throw new Unreadable(
      `“${text}” is ambiguous: some programs read a number with a leading zero as octal, others as decimal.`,
    );
  }
  if (text === "") throw new Unreadable("An address belongs before the slash.");
  throw new Unreadable(`“${text}” is not an IPv4 or IPv6 address.`);
}

function readLength(text: string, { version }: Address, mapped: boolean): number {
  const width = version === 4 ? 32 : 128;
  if (/^\d+$/.test(text)) {
    const length = mapped && Number(text) >= 96 ? Number(text) - 96 : Number(text);
    if (mapped && length > width) {
      throw new Unreadable(
        `An address after ::ffff: is read as IPv4, so its prefix is 0 to 32, or 96 to 128, not ${text}.`,
      );
    }
    if (length > width) throw new Unreadable(`An IPv${version} prefix has 0 to ${width} bits, not ${text}.`);
    return length;
  }
  const netmask = parseAddress(
    /^0x[0-9a-f]{8}$/i.test(text) ? formatAddress({ version: 4, value: BigInt(text) }) : text,
  );
  if (netmask?.version !== version)
    throw new Unreadable(`“${text}” is not a prefix length or an IPv${version} netmask.`);
  const bits = netmask.value.toString(2).padStart(width, "0");
  if (/^0+1+$/.test(bits)) {
    throw new Unreadable(`${text} is a wildcard mask. Write its prefix length, /${bits.indexOf("1")}.`);
  }
  if (bits.includes("01")) throw new Unreadable(`The netmask ${text} has a gap between its ones.`);
  return bits.replaceAll("0", "").length;
}

/** Takes an address with a length or a netmask, after a slash or a space. Alone, it is a block of one. */
export function calculate(typed: string): Subnet {
  // Quotes, brackets and a comma come along from a configuration file. An IPv6 address's own brackets are read later.
  const unquoted = typed.replace(/^[\s"'`“‘(<]*(?:\[\s*["'])?|(?:["']\s*\])?[\s"'`”’)>,;]*$/gu, "");
  const text = unquoted.normalize("NFKC").replace(/\p{Cf}|^\s*[a-z]+:\/\//giu, "");
  const [, host = "", suffix] =
    /^\s*([^\s/]*)(?:(?:\s*\/\s*|\s+(?:(?:net)?mask\s+)?(?=\S))(.*?))?\s*$/is.exec(text) ?? [];
  const address = readAddress(host);
  const { version } = address;
  const width = version === 4 ? 32 : 128;
  if (suffix === "") throw new Unreadable("A prefix length or a netmask belongs after the slash.");
  const mapped = version === 4 && /ffff:/i.test(host);
  const length = suffix === undefined ? width : readLength(suffix, address, mapped);

  const size = 1n << BigInt(width - length);
  const network = mask(address, length, length).value;
  const last = network + size - 1n;
  const netmask = (1n << BigInt(width)) - size;
  const ends = version === 4 && length < 31 ? 1n : 0n;
  const spell = (value: bigint): string => formatAddress({ version, value });
  const binary = (value: bigint): string => value.toString(2).padStart(width, "0");
  return {
    version,
    mapped,
    length,
    size,
    hosts: size - 2n * ends,
    address: spell(address.value),
    network: spell(network),
    last: spell(last),
    netmask: spell(netmask),
    wildcard: spell(size - 1n),
    broadcast: ends ? spell(last) : undefined,
    firstHost: spell(network + ends),
    lastHost: spell(last - ends),
    bits: { address: binary(address.value), netmask: binary(netmask), network: binary(network), last: binary(last) },
  };
}
