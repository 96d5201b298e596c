import type { VNode } from "preact";
import { Refusal } from "../api/busy";
import { lookUpDNS } from "../api/client";
import type { DNSAnswer, DNSReport } from "../api/types.gen";
import { breakable, list } from "../views/parts";
import { Check, ownAddress, Result, Status, type ToolProps } from "./form";
import { namesAHost } from "./typed";

const types = ["A", "AAAA", "CNAME", "MX", "TXT", "NS", "SOA", "CAA", "SRV", "HTTPS", "PTR"];
const options = [["", "A and AAAA"], ["all", "All types"], ...types.map((type) => [type, type] as const)] as const;

const whom = ({ tool }: ToolProps): string => `This asks ${list(tool.asks)}, who will learn what you look up.`;

export function DNSTool(props: ToolProps): VNode {
  return (
    <Check
      fields={[
        { name: "name", label: "Name", example: "example.com" },
        { name: "type", label: "Type", options, narrow: true },
      ]}
      action="Look up"
      note={whom(props)}
      startsFromLink
      run={({ name = "", type = "" }) => lookUpDNS(name, type)}
      linkOf={({ name }, { type = "" }) => ({ name, type })}
      show={(report) => <Comparison report={report} />}
    />
  );
}

export function ReverseTool(props: ToolProps): VNode {
  return (
    <Check
      fields={[{ name: "name", label: "IP address", initial: ownAddress(props.page) }]}
      action="Look up"
      note={whom(props)}
      startsFromLink
      run={async ({ name = "" }) => {
        // A name has no PTR record, which would read as an address with no reverse DNS.
        if (namesAHost(name)) throw new Refusal("This takes an address. The DNS lookup finds a name’s.", "name");
        return lookUpDNS(name, "PTR");
      }}
      linkOf={({ name }) => ({ name })}
      show={(report) => <Comparison report={report} />}
    />
  );
}

function Comparison({ report }: { report: DNSReport }): VNode {
  // Of many types most are absent, and one line says so.
  const absent = report.questions.filter(
    ({ answers }) =>
      report.questions.length > 2 && answers.every((a) => a.status === "no_data" && a.records.length === 0),
  );
  const missing = report.questions.every(({ answers }) => answers.every((a) => a.status === "nxdomain"));
  const shown = missing
    ? report.questions.slice(0, 1)
    : report.questions.filter((question) => !absent.includes(question));
  return (
    <Result title={report.name}>
      {shown.map(({ type, differs, answers }) => (
        <>
          <h3>
            {type} {differs && <Status tone="mismatch">The answers differ</Status>}
          </h3>
          <div class="columns">
            {answers.map((answer) => (
              <Answer answer={answer} asked={type} />
            ))}
          </div>
        </>
      ))}
      {absent.length > 0 && (
        <p class="spaced">The name exists, and has no {list(absent.map(({ type }) => type))} records.</p>
      )}
    </Result>
  );
}

function Answer({ answer, asked }: { answer: DNSAnswer; asked: string }): VNode {
  const { resolver, status, reason, records, transport, validated } = answer;
  const target = records
    .filter(({ type }) => type === "CNAME")
    .at(-1)
    ?.value.replace(/\.$/, "");
  const absence: Record<string, string> = {
    nxdomain: target
      ? `The name is an alias for ${target}, which does not exist (NXDOMAIN).`
      : "The name does not exist (NXDOMAIN).",
    no_data: `The name exists, and has no ${asked} record.`,
    failed: `The look-up failed, so nothing is known. ${reason}`,
  };
  return (
    <div>
      <p class="line">
        Resolver {resolver}
        {transport === "tcp" && ", over TCP"}
        {validated && ", validated by DNSSEC"}
      </p>
      {records.map(({ name, type, ttl, value, differs }) => (
        <p class={differs ? "record differs" : "record"}>
          {type !== asked && `${name} ${type} `}
          <code>{breakable(value)}</code>{" "}
          <small>
            TTL {ttl}
            {differs && <b> · not in every answer</b>}
          </small>
        </p>
      ))}
      {absence[status] && <p class={`record ${status}`}>{absence[status]}</p>}
    </div>
  );
}
