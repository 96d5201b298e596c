import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { breakable, copyFact, type Fact, Facts } from "../views/parts";
import { kindsIn } from "./block-kinds";
import { CopyLink, Field, link, linked, Result } from "./form";
import { meaningOf } from "./scopes";
import { calculate, type Subnet, Unreadable } from "./subnet";

function attempt(text: string): { subnet?: Subnet; mistake?: string } {
  try {
    return text.trim() ? { subnet: calculate(text) } : {};
  } catch (error) {
    if (error instanceof Unreadable) return { mistake: error.message };
    throw error;
  }
}

export function SubnetTool(): VNode {
  const [initial] = useState(linked("block") ?? "192.168.1.10/24");
  const [text, setText] = useState(initial);
  const change = (block: string): void => {
    setText(block);
    link(block.includes("@") ? {} : { block }); // a pasted URL may hold a login
  };
  const { subnet, mistake } = attempt(text);
  return (
    <div data-state="done">
      <div class="panel">
        <Field
          name="block"
          label="Address, with a prefix length or a netmask"
          initial={initial}
          onInput={change}
          mistake={mistake ? { field: "block", text: mistake } : undefined}
        />
      </div>
      {subnet && <Block subnet={subnet} />}
      {subnet && !text.includes("@") && <CopyLink values={{ block: text }} />}
    </div>
  );
}

const number = (n: bigint): VNode => <>{breakable(n.toLocaleString("en"))}</>;

function Block({ subnet }: { subnet: Subnet }): VNode {
  const { version, length, network, size, bits } = subnet;
  const rows: Fact[] =
    version === 4
      ? [
          copyFact("Netmask", subnet.netmask),
          copyFact("Wildcard mask", subnet.wildcard),
          subnet.broadcast ? copyFact("Broadcast", subnet.broadcast) : ["Broadcast", `None in a /${length}`],
          copyFact("First host", subnet.firstHost),
          copyFact("Last host", subnet.lastHost),
          ["Usable hosts", number(subnet.hosts)],
        ]
      : [copyFact("Last address", subnet.last), ["/64 networks", length <= 64 ? number(size >> 64n) : "Part of one"]];
  const binary = (text: string): VNode => <Bits text={text} length={length} group={version === 4 ? 8 : 16} />;
  return (
    <Result title={breakable(`${network}/${length}`)}>
      <Facts
        rows={[
          ["Read as", subnet.mapped ? "IPv4, which is what an address after ::ffff: stands for" : undefined],
          copyFact("Network", network),
          ...rows,
          ["Addresses", number(size)],
          ["Kind of address", <Kinds subnet={subnet} />],
        ]}
      />
      <h3>In binary, with the network’s {length} bits in bold</h3>
      <Facts
        rows={[
          ["Address bits", binary(bits.address)],
          ["Netmask bits", binary(bits.netmask)],
          ["Network bits", binary(bits.network)],
          ["Last bits", binary(bits.last)],
        ]}
      />
    </Result>
  );
}

function Kinds({ subnet }: { subnet: Subnet }): VNode {
  const kinds = kindsIn(subnet);
  const only = kinds.length === 1 ? kinds[0] : undefined;
  if (only) {
    return (
      <>
        {only.scope}
        {only.scope !== "public" && <span class="line">{meaningOf(only.scope)}</span>}
      </>
    );
  }
  return (
    <>
      mixed
      {kinds.map(({ scope, size }) => (
        <span class="line">
          {number(size)} {scope}
        </span>
      ))}
    </>
  );
}

function Bits({ text, length, group }: { text: string; length: number; group: number }): VNode {
  return (
    <code class="binary">
      {Array.from({ length: text.length / group }, (_, i) => {
        const part = text.slice(i * group, (i + 1) * group);
        const split = Math.max(0, length - i * group);
        return [<b>{part.slice(0, split)}</b>, part.slice(split), " "];
      })}
    </code>
  );
}
