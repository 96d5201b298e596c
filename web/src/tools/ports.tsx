import type { VNode } from "preact";
import { checkPorts } from "../api/client";
import { breakable, type CardTone, Facts } from "../views/parts";
import { Check, Result, Status, type ToolProps } from "./form";

const states: Record<string, [CardTone, string, string]> = {
  open: ["informational", "Open", "Something took the connection."],
  closed: ["unavailable", "Closed", "The connection was turned down."],
};

export function PortsTool({ page, tool }: ToolProps): VNode {
  const { address, version } = page.connection.ip;
  return (
    <Check
      fields={[{ name: "ports", label: "Up to ten TCP ports", example: "22, 80, 443, 8000-8003" }]}
      action="Check"
      note={
        <>
          This server will connect to your address, {breakable(address)}.{" "}
          {tool.other_family && <a href={tool.other_family}>Check over IPv{version === 4 ? 6 : 4} instead</a>}
        </>
      }
      run={({ ports = "" }) => checkPorts(ports)}
      linkOf={({ ports }) => ({ ports: ports.map(({ port }) => port).join(",") })}
      show={(report) => (
        <Result title={breakable(report.address)}>
          <Facts
            rows={report.ports.map(({ port, state }) => {
              const [tone, label, meaning] = states[state] ?? ["unknown", "Filtered", "A firewall, or no answer."];
              return [
                `Port ${port}`,
                <>
                  <Status tone={tone}>{label}</Status> {meaning}
                </>,
              ];
            })}
          />
        </Result>
      )}
    />
  );
}
