import type { VNode } from "preact";
import { checkBlocklists, lookUp } from "../api/client";
import type { Profile, Reputation } from "../api/types.gen";
import { type CardTone, count, Facts, list } from "../views/parts";
import { Check, ownAddress, Result, required, Status, type ToolProps } from "./form";
import { FailedLookUp } from "./lookup";
import { namesAHost } from "./typed";

const statuses: Record<string, [CardTone, string]> = {
  listed: ["warning", "Listed"],
  policy: ["informational", "Policy"],
  clean: ["consistent", "Clean"],
};

export function BlacklistTool({ page, tool }: ToolProps): VNode {
  const overIPv6 = page.connection.ip.version === 6 && ownAddress(page) !== "";
  return (
    <>
      {overIPv6 && tool.other_family && (
        <p class="notice spaced">
          You came over IPv6, which few lists cover. <a href={tool.other_family}>Check your IPv4 address</a> too.
        </p>
      )}
      <Check
        fields={[{ name: "address", label: "Address or host name", initial: ownAddress(page) }]}
        action="Check"
        note={`This asks ${list(tool.asks)}. Their operators will learn the address.`}
        startsFromLink
        run={async (values) => checkEach(required(values, "address"))}
        linkOf={({ host, reports }) => ({ address: host?.name ?? reports[0]?.address ?? "" })}
        show={(checked) => <EachAddress {...checked} />}
      />
    </>
  );
}

interface Checked {
  /** It is set if a name was asked about. */
  host?: Profile;
  reports: Reputation[];
  /** The name's addresses that were not checked, because they are not public or there are too many. */
  leftOut: string[];
}

/** Each address takes a question to every list, and the lists limit those. */
const mostChecked = 6;

async function checkEach(text: string): Promise<Checked> {
  if (!namesAHost(text)) return { reports: [await checkBlocklists(text)], leftOut: [] };
  const host = await lookUp(text, { reverseDNS: false });
  const [first = host.address, ...rest] = host.addresses ?? [];
  const others = rest.slice(0, mostChecked - 1).map((address) => checkBlocklists(address).catch(() => undefined));
  const answered = await Promise.all([checkBlocklists(first), ...others]);
  const reports = answered.flatMap((report) => (report ? [{ ...report, name: host.name }] : []));
  return { host, reports, leftOut: rest.filter((address) => !reports.some((report) => report.address === address)) };
}

function EachAddress({ host, reports, leftOut }: Checked): VNode {
  return (
    <>
      {host && <FailedLookUp profile={host} />}
      {reports.map((report, i) => (
        <Lists report={report} id={i === 0 ? "result" : `result-${i + 1}`} />
      ))}
      {leftOut.length > 0 && (
        <p class="notice spaced">These addresses of the name were not checked: {list(leftOut)}.</p>
      )}
    </>
  );
}

function headline({ address, name, lists }: Reputation): [CardTone, string] {
  const host = name ? `${name} (${address})` : address;
  const having = (status: string): number => lists.filter((listing) => listing.status === status).length;
  const [listed, policy, unchecked] = [having("listed"), having("policy"), having("unchecked")];
  const rest = unchecked > 0 ? `; ${count(unchecked, "list")} could not be checked` : "";
  if (unchecked === lists.length) return ["unknown", `No list could be checked for ${host}`];
  if (listed > 0) return ["warning", `${host} is on ${count(listed, "list")} of ${lists.length}${rest}`];
  if (policy > 0) return ["informational", `${host} is listed only as an end user’s address${rest}`];
  return [
    unchecked > 0 ? "unknown" : "consistent",
    `${host} is clean on ${count(lists.length - unchecked, "list")}${rest}`,
  ];
}

function Lists({ report, id }: { report: Reputation; id: string }): VNode {
  const [tone, title] = headline(report);
  const minutesAgo = (time: string): number => Math.floor((Date.now() - Date.parse(time)) / 60_000);
  return (
    <Result id={id} title={title} tone={tone}>
      <Facts
        rows={report.lists.map(({ zone, status, reason, answers, note, checked_at: checked }) => {
          const [tone, label] = statuses[status] ?? ["unknown", "Unchecked"];
          return [
            zone,
            <>
              <Status tone={tone}>{label}</Status>
              {reason && <span class="line">{reason}</span>}
              {answers.length > 0 && <span class="line">Answer: {list(answers)}</span>}
              {note && <span class="line">The list says: {note}</span>}
              {minutesAgo(checked) > 1 && <span class="line">Asked {minutesAgo(checked)} minutes ago.</span>}
            </>,
          ];
        })}
      />
    </Result>
  );
}
