import type { VNode } from "preact";
import type { Named, TLS } from "../api/types.gen";
import type { State } from "../state";
import { type About, Card, httpsLink, UnavailableCard } from "./card";
import { breakable, copyFact, Facts, hex, list, Table } from "./parts";

const about: About = {
  id: "tls",
  title: "TLS",
  measured: "The first message of the encrypted connection that loaded this page.",
  means:
    "It points to your browser’s TLS library, whatever the User-Agent claims. Chromium and others shuffle their extensions, so their JA3 changes with every connection; JA3N and JA4 do not.",
  cannot: "Who you are. Behind a proxy or antivirus that opens TLS, it is their fingerprint.",
};

export function TLSCard({ state }: { state: State }): VNode {
  const { tls } = state.page.connection;
  if (tls.status !== "observed") return <UnavailableCard about={about} reason={tls.reason} link={httpsLink(state)} />;
  return (
    <Card about={about} tone="measured" details={<Details tls={tls} />}>
      <Facts
        rows={[
          ["Looks like", state.page.client.summary],
          copyFact("JA4", tls.ja4),
          copyFact("JA3N", tls.ja3n_hash),
          copyFact("JA3", tls.ja3_hash),
          ["Version", tls.version],
          ["Cipher", breakable(tls.cipher)],
          ["Key exchange", tls.key_exchange],
        ]}
      />
    </Card>
  );
}

function Details({ tls }: { tls: TLS }): VNode {
  const hello = tls.client_hello;
  const names = (items: Named[]): string => list(items.map(({ name, id }) => (name === "unknown" ? id : name)));
  const table = (title: string, items: Named[]): VNode => (
    <Table title={title} columns={["Id", "Name"]} rows={items.map(({ id, name }) => [hex(id), breakable(name)])} />
  );
  return (
    <>
      <Facts
        rows={[
          copyFact("JA4, raw", tls.ja4_r),
          copyFact("JA3N string", tls.ja3n),
          copyFact("JA3 string", tls.ja3),
          ["Size of the hello", `${hello.size} bytes`],
          ["Legacy version", hello.legacy_version.name],
          ["Versions offered", names(hello.supported_versions)],
          ["Server name (SNI)", hello.sni_present ? hello.sni : "Not sent"],
          ["ALPN offered", list(hello.alpn)],
          ["ALPN agreed", tls.alpn ?? "None"],
          ["Key shares", names(hello.key_shares)],
          ["Point formats", names(hello.point_formats)],
        ]}
      />
      <p class="aside">Lists are in the order sent. GREASE is random filler, and no fingerprint counts it.</p>
      {table("Cipher suites", hello.ciphers)}
      {table("Extensions", hello.extensions)}
      {table("Groups", hello.groups)}
      {table("Signature algorithms", hello.signature_algorithms)}
    </>
  );
}
