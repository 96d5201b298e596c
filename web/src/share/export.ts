// The result as a document to pass on. Masked, it is built from a short list of fields, so that a new field is
// left out until someone decides that it is safe.
import { answerOf } from "../rules/answer";
import type { Finding } from "../rules/finding";
import { findingsOf } from "../rules/findings";
import { fixFor } from "../rules/fixes";
import { type Kind, problemsOf } from "../rules/problems";
import { operatorName, type Source } from "../rules/relation";
import { sightings, webEndpoints } from "../rules/sightings";
import { summarise, type Tone } from "../rules/summary";
import type { State } from "../state";
import { countryName, placeName } from "../views/place";
import { masker } from "./mask";

export interface Place {
  address: string;
  version: number;
  place?: string;
  operator?: string;
  verdict?: string;
}

export interface Export {
  format: "dyetrace-report";
  version: 1;
  created_at: string;
  masked: boolean;
  summary: { status: Tone; answer: string; headline: string; detail: string };
  addresses: Place[];
  /** The addresses and networks that get out, or may, each with the kinds of leak that show it. */
  exposed: (Place & { by: Kind[] })[];
  resolvers: Place[];
  findings: (Pick<Finding, "rule" | "status" | "summary"> & Partial<Pick<Finding, "compared">> & { fix?: string })[];
  fingerprints: Record<string, string | undefined>;
  /** Only when not masked. */
  details?: Pick<State, "candidates" | "device" | "profiles"> & { connection: State["page"]["connection"] };
}

export function buildExport(state: State, masked: boolean, now: Date): Export {
  const hide = masked ? masker(state) : (text: string): string => text;
  const place = ({ address, version, location, network }: Source): Place => ({
    address: hide(address),
    version,
    place: masked ? countryName(location) : placeName(location, true),
    operator: network?.status === "known" ? hide(operatorName(network) ?? "") : undefined,
    verdict: state.profiles.find((profile) => profile.address === address)?.classification.verdict,
  });
  const { tone, headline, detail } = summarise(state);
  const problems = problemsOf(state);
  const shown = new Map(problems.flatMap((problem) => (problem.shown ? [[problem.shown.address, problem.shown]] : [])));
  const { connection } = state.page;
  const { tls, http2, tcp } = connection;
  const quic = state.report?.quic[0]?.quic;
  return {
    format: "dyetrace-report",
    version: 1,
    created_at: now.toISOString(),
    masked,
    summary: { status: tone, answer: answerOf(state).word, headline, detail: hide(detail) },
    addresses: webEndpoints(state).map(place),
    exposed: [...shown.values()].map((source) => ({
      ...place(source),
      by: problems.filter((problem) => problem.shown?.address === source.address).map(({ kind }) => kind),
    })),
    resolvers: (sightings(state)?.resolvers ?? []).map(place),
    findings: findingsOf(state).map((finding) => ({
      rule: finding.rule,
      status: finding.status,
      summary: hide(finding.summary),
      compared: masked ? undefined : finding.compared,
      fix: fixFor(finding, state),
    })),
    fingerprints: {
      ja4: tls.status === "observed" ? tls.ja4 : undefined,
      akamai: http2.status === "observed" ? http2.akamai : undefined,
      quic_ja4: quic?.status === "observed" ? quic.ja4 : undefined,
      tcp: tcp.status === "observed" ? tcp.canonical : undefined,
    },
    details: masked
      ? undefined
      : { connection, profiles: state.profiles, candidates: state.candidates, device: state.device },
  };
}

/** The sequences of ECMA-48 by which a terminal is given commands: control sequences, and strings such as a title. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const terminalEscapes = /(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]P^_X][^\x07\x1b]*(\x07|\x1b\\)/g;
const controlCharacters = /[\p{Cc}\p{Bidi_Control}]/gu;

/** Keeps text from outside from becoming another line or a command to a terminal. */
export function oneLine(text: string): string {
  return text.replace(terminalEscapes, "").replace(/\s+/g, " ").replace(controlCharacters, "");
}

/** Also keeps it from becoming a link, a tag, a mention or another table cell. */
function plain(text = ""): string {
  return oneLine(text).replace(/[\\`*_[\]<>|&~@]|:(?=\/\/)/g, "\\$&");
}

function table(title: string, columns: string[], rows: (string | undefined)[][]): string[] {
  if (rows.length === 0) return [];
  const line = (cells: (string | undefined)[]): string => `| ${cells.map(plain).join(" | ")} |`;
  return [`## ${title}`, "", line(columns), line(columns.map(() => "---")), ...rows.map(line), ""];
}

export function toMarkdown(report: Export): string {
  const places = (list: Place[]): (string | undefined)[][] => list.map((p) => [p.address, p.place, p.operator]);
  return [
    `# dyetrace: ${plain(report.summary.headline)}`,
    "",
    `**${report.summary.answer}.** ${plain(report.summary.detail)}`,
    "",
    `Tested ${report.created_at}.${report.masked ? " Addresses and cities are masked." : ""}`,
    "",
    ...table("Addresses", ["Address", "Place", "Operator"], places(report.addresses)),
    ...table(
      "What gets out",
      ["Address", "Operator", "Leak"],
      report.exposed.map((each) => [each.address, each.operator, each.by.join(", ")]),
    ),
    ...table("DNS resolvers", ["Address", "Place", "Operator"], places(report.resolvers)),
    ...table(
      "Findings",
      ["Status", "Finding", "What to do"],
      report.findings.map((f) => [f.status, f.summary, f.fix]),
    ),
    ...table(
      "Fingerprints",
      ["Name", "Value"],
      Object.entries(report.fingerprints).filter(([, value]) => value),
    ),
  ].join("\n");
}
