const meanings: Record<string, string> = {
  private: "For private networks. Anyone may use it, and it is not routed on the internet.",
  "unique-local": "For private IPv6 networks. It is not routed on the internet.",
  shared: "Used between a provider and its customers, behind carrier-grade NAT.",
  loopback: "It always means the device itself.",
  "link-local": "It works only on one local link, and is never routed.",
  documentation: "Set aside for examples.",
  benchmarking: "Set aside for testing network equipment.",
  multicast: "It names a group of receivers, and no single device.",
  broadcast: "It means every device on the local network.",
  unspecified: "It stands for no address at all.",
  "this-network": "It may be used only as a source, by a device that does not know its address yet.",
  nat64: "It stands for an IPv4 address, reached through a translator.",
  "6to4": "It carries IPv6 over IPv4, and holds an IPv4 address.",
  teredo: "It carries IPv6 over UDP, and holds an IPv4 address.",
  as112: "Its servers absorb stray DNS queries about private addresses.",
  reserved: "Set aside for future use.",
};

export function meaningOf(scope: string): string {
  return meanings[scope] ?? "IANA has set it aside for a protocol’s own use.";
}
