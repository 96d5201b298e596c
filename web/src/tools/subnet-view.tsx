import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { parseAddress, scopeOf } from "../rules/address";
import { breakable, copyFact, type Fact, Facts } from "../views/parts";
import { Field, link, linked, Result } from "./form";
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
    link({ block });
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
    </div>
  );
}

function Block({ subnet }: { subnet: Subnet }): VNode {
  const { version, length, network, size, bits } = subnet;
  const address = parseAddress(subnet.address);
  const scope = address ? scopeOf(address, []) : "public";
  const number = (n: bigint): VNode => <>{breakable(n.toLocaleString("en"))}</>;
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
          ["Kind of address", scope === "public" ? "public" : [scope, <span class="line">{meaningOf(scope)}</span>]],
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
