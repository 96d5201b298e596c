// The audit of the computer that dyetrace runs on. Only a page in local mode has it.
import type { VNode } from "preact";
import type { Audit, Check } from "../api/types.gen";
import type { State } from "../state";
import { type CardTone, CoverContext, Icon } from "./parts";

const tones: Record<string, CardTone> = {
  pass: "consistent",
  fail: "leak",
  unknown: "unknown",
  not_applicable: "unavailable",
};
const labels: Record<string, string> = {
  pass: "OK",
  fail: "Leak",
  unknown: "Unknown",
  not_applicable: "Does not apply",
};

export function AuditPanel({ state }: { state: State }): VNode | null {
  if (!state.page.offers_audit) return null;
  const { audit } = state;
  const report = typeof audit === "object" ? audit : undefined;
  const tone = audit === undefined ? "running" : (tones[report?.verdict ?? ""] ?? "unknown");
  const waiting = audit === undefined ? "Checking this computer’s VPN…" : "This computer’s VPN could not be checked";
  return (
    // The audit knows for itself whether the computer is hidden, whatever the rest of the page has seen.
    <CoverContext.Provider value={undefined}>
      <section class={`summary audit tone-${tone}`} id="audit" data-tone={tone} aria-labelledby="audit-title">
        <div role="status">
          <div class="summary-head">
            <Icon tone={tone} />
            <h2 id="audit-title">{report?.headline ?? waiting}</h2>
          </div>
          <p>{typeof audit === "string" ? audit : report?.machine}</p>
        </div>
        {report && <Details report={report} />}
      </section>
    </CoverContext.Provider>
  );
}

function Details({ report }: { report: Audit }): VNode {
  const hasVPN = report.tunnels.some((tunnel) => tunnel.in_use);
  const checks = report.checks.filter((check) => hasVPN || check.status !== "not_applicable");
  const fixes = [...new Set(checks.map((check) => check.fix).filter(Boolean))];
  return (
    <>
      {fixes.length > 0 && (
        <div>
          <h3>What to do</h3>
          <ol class="steps">
            {fixes.map((fix) => (
              <li>{fix}</li>
            ))}
          </ol>
        </div>
      )}
      <div class="stages">
        <Stage title="Right now" checks={checks.filter((check) => check.stage === "now")} />
        <Stage
          title="If something goes wrong and the VPN app does not react"
          checks={checks.filter((check) => check.stage !== "now")}
        />
      </div>
      <p class="aside">
        This is what <code>dyetrace audit</code> finds. Its probes stop at your router, and failures are rehearsed on a
        copy of this computer’s settings. A browser’s own proxy or secure DNS is not covered.
      </p>
    </>
  );
}

function Stage({ title, checks }: { title: string; checks: Check[] }): VNode | null {
  if (checks.length === 0) return null;
  return (
    <div>
      <h3>{title}</h3>
      <ul class="findings">
        {checks.map((check, i) => (
          <li data-check={check.id} data-status={check.status}>
            <Icon tone={tones[check.status] ?? "unknown"} />
            <div>
              <span class="sr-only">{labels[check.status]}: </span>
              {check.summary}
              {/* A cause that several checks in a row share follows the last of them. */}
              {check.cause && check.cause !== checks[i + 1]?.cause && <p class="fix">{check.cause}</p>}
              {check.notes?.map((note) => (
                <p class="fix">{note}</p>
              ))}
            </div>
          </li>
        ))}
      </ul>
    </div>
  );
}
