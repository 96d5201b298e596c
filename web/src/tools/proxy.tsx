import type { VNode } from "preact";
import { checkProxy } from "../api/client";
import type { ProxyReport } from "../api/types.gen";
import { EndpointLines } from "../views/ip";
import { breakable, Facts } from "../views/parts";
import { Check, Result } from "./form";

const levels: Record<string, [string, string]> = {
  transparent: [
    "Transparent",
    "It passed on its client’s address. Here that is this server’s; for you it would be yours.",
  ],
  anonymous: ["Anonymous", "It hid its client’s address, and showed that it is a proxy."],
  elite: ["Elite", "It added no header that gives it or its client away."],
};

const types = [
  ["http", "HTTP"],
  ["socks5", "SOCKS5"],
] as const;

export function ProxyTool(): VNode {
  return (
    <Check
      fields={[
        { name: "host", label: "Host", example: "proxy.example.com" },
        { name: "port", label: "Port", narrow: true },
        { name: "type", label: "Type", options: types, narrow: true },
        { name: "username", label: "User name, if it needs one" },
        { name: "password", label: "Password", secret: true },
      ]}
      action="Check"
      note="You can also paste host:port:user:password or socks5://user:password@host:port as the host."
      confidential
      run={checkProxy}
      linkOf={({ name, address, type }) => ({
        host: name ? name + address.slice(address.lastIndexOf(":")) : address,
        type,
      })}
      show={(report) => <Outcome report={report} />}
    />
  );
}

function Outcome({ report }: { report: ProxyReport }): VNode {
  const { address, name: hostName, type, summary, exit, anonymity = "", headers = [] } = report;
  const level = levels[anonymity];
  const deciding = headers.map(({ name, value, redacted }) => (
    <code class="stacked">
      {name}: {redacted ? "(value dropped)" : value}
    </code>
  ));
  const tells = anonymity === "transparent";
  return (
    <Result
      title={tells ? `${summary} It does not hide you.` : summary}
      tone={!level ? "mismatch" : tells ? "warning" : "consistent"}
    >
      <Facts
        rows={[
          ["Tried", [hostName && `${hostName} at `, <code>{breakable(address)}</code>, ` as ${type.toUpperCase()}`]],
          ["Anonymity", level && [<b class="stacked">{level[0]}</b>, <span class="line">{level[1]}</span>]],
          ["Decided by", deciding.length > 0 ? deciding : undefined],
          ["Exit", exit && <EndpointLines endpoint={exit} />],
          ["Speed", level && `${report.total_ms} ms for the request, of which ${report.connect_ms} ms to connect`],
        ]}
      />
    </Result>
  );
}
