// The pieces that cards are built from. Whatever they are given is inserted as text.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useRef, useState } from "preact/hooks";
import type { Fingerprint } from "../api/types.gen";
import type { Cover, Tone } from "../rules/summary";

/** "measured" is for a fingerprint, which is neither good nor bad. "agreeing" is for agreement that is no good news. */
export type CardTone = Tone | "measured" | "unavailable" | "agreeing";

/** Whether the visitor is hidden. It is undefined on a page whose results are about something else. */
export const CoverContext = createContext<Cover | undefined>(undefined);

/** How a result is shown. Green means hidden, so a bare connection that agrees with itself gets none. */
export function appearance(tone: CardTone, cover: Cover | undefined): { tone: CardTone; label: string } {
  const agrees = tone === "consistent" || tone === "compatible";
  return { tone: agrees && cover !== undefined && cover !== "hidden" ? "agreeing" : tone, label: toneLabels[tone] };
}

export const toneLabels: Record<CardTone, string> = {
  running: "Testing",
  consistent: "Agrees",
  compatible: "Fits",
  informational: "Note",
  leak: "Leak",
  mismatch: "Mismatch",
  warning: "Warning",
  unknown: "Unknown",
  measured: "Measured",
  unavailable: "Not tested",
  agreeing: "Agrees",
};

const tick = "m6.5 10.3 2.5 2.5 4.5-5.3";
const alarm = "M10 5.5V11m0 3.2v.1";
const glyphs: Record<CardTone, string> = {
  running: "M10 5.5a4.5 4.5 0 1 1-4.5 4.5",
  consistent: tick,
  compatible: tick,
  informational: "M10 9.5V14m0-7.8v.1",
  mismatch: "m7 7 6 6m0-6-6 6",
  warning: alarm,
  leak: alarm,
  unknown: "M7.8 7.8A2.2 2.2 0 1 1 10 10v1m0 3.2v.1",
  measured: "M6.5 12V8M10 14V6m3.5 6V8",
  unavailable: "M6.5 10h7",
  agreeing: "M6.5 8h7m-7 4h7",
};

/** Each tone has a shape as well as a colour. */
export function Icon(props: { tone: CardTone }): VNode {
  const { tone } = appearance(props.tone, useContext(CoverContext));
  return (
    <svg class={`icon tone-${tone}`} viewBox="0 0 20 20" aria-hidden="true">
      <rect width="20" height="20" rx={tone === "leak" ? 3 : 10} />
      <path d={glyphs[tone]} />
    </svg>
  );
}

/** A row whose value is undefined is left out. */
export type Fact = readonly [label: string, value: ComponentChildren];

export function Facts({ rows }: { rows: Fact[] }): VNode | null {
  const shown = rows.filter(([, value]) => value !== undefined);
  if (shown.length === 0) return null;
  return (
    <dl class="facts">
      {shown.map(([label, value]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Table(props: { title: string; columns: string[]; rows: ComponentChildren[][] }): VNode | null {
  if (props.rows.length === 0) return null;
  return (
    <table>
      <caption>{props.title}</caption>
      <thead>
        <tr>
          {props.columns.map((column) => (
            <th scope="col">{column}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map((row) => (
          <tr>
            {row.map((cell) => (
              <td>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Lets a long name or address wrap after its separators. */
export function breakable(text: string): ComponentChildren {
  return (text.match(/[^_:,|]*[_:,|]+|[^_:,|]+/g) ?? []).map((part) => [part, <wbr />]);
}

const copyNoticeMs = 2000;

export function Copyable({ name, text, class: kind }: { name: string; text: string; class?: string }): VNode {
  const [notice, setNotice] = useState("");
  const source = useRef<HTMLElement>(null);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setNotice("Copied");
    } catch {
      // Without permission or HTTPS there is no clipboard, but the user's own Ctrl-C works.
      if (source.current) getSelection()?.selectAllChildren(source.current);
      setNotice("Selected");
    }
    setTimeout(() => setNotice(""), copyNoticeMs);
  };
  return (
    <span class="copyable">
      <code ref={source} class={kind}>
        {breakable(text)}
      </code>
      <button type="button" class="copy" onClick={copy}>
        {notice || "Copy"}
        <span class="sr-only"> {name}</span>
      </button>
      <span class="sr-only" aria-live="polite">
        {notice}
      </span>
    </span>
  );
}

export function copyFact(label: string, text: string): Fact {
  return [label, <Copyable name={label} text={text} />];
}

export function hashFact({ format, hash }: Fingerprint): Fact {
  return copyFact(format, hash);
}

export function yesNo(flag: boolean): string {
  return flag ? "Yes" : "No";
}

export function list(items: readonly (string | number)[]): string {
  return items.join(", ") || "None";
}

export function hex(id: number): VNode {
  return <code class="number">{`0x${id.toString(16).padStart(4, "0")}`}</code>;
}

export function count(n: number, noun: string, plural = `${noun}s`): string {
  return `${n} ${n === 1 ? noun : plural}`;
}
