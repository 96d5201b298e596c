import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { readHints } from "../probes/hints";
import { type Fact, Facts } from "../views/parts";
import { parseAgent } from "./agent";
import { CopyLink, Field, link, linked, Result } from "./form";

const asked = ["architecture", "bitness", "formFactors", "fullVersionList", "model", "platformVersion"];

function describe(value: unknown): string {
  if (Array.isArray(value)) return value.map(describe).join(", ");
  return typeof value === "object" && value ? Object.values(value).join(" ") : String(value);
}

async function hintFacts(): Promise<Fact[]> {
  return Object.entries(await readHints(asked)).map(([name, value]) => [name, describe(value) || "Empty"]);
}

export function AgentTool(): VNode {
  const [initial] = useState(linked("agent") ?? navigator.userAgent);
  const [text, setText] = useState(initial);
  const [hints, setHints] = useState<Fact[]>();
  useEffect(() => void hintFacts().then(setHints), []);
  const change = (agent: string): void => {
    setText(agent);
    link({ agent });
  };
  const { browser, engine, system, device, processor, bot } = parseAgent(text);
  const unknown = "Not stated, or not recognised";
  return (
    <div data-state={hints ? "done" : "running"}>
      <div class="panel">
        <Field name="agent" label="User-Agent" initial={initial} onInput={change} mistake={undefined} />
      </div>
      {text.trim() && (
        <Result title={text === navigator.userAgent ? "What your browser claims" : "What it claims"}>
          <Facts
            rows={[
              ["Bot", bot ? `${bot.name}: ${bot.kind}` : "It does not say that it is one"],
              ["Browser", browser ?? unknown],
              ["Engine", engine ?? unknown],
              ["System", system ?? unknown],
              ["Device", device ?? unknown],
              ["Processor", processor ?? unknown],
            ]}
          />
          <CopyLink values={{ agent: text }} />
        </Result>
      )}
      <section class="panel" id="hints" data-tone="measured" aria-labelledby="hints-title">
        <h2 id="hints-title">Your browser’s client hints</h2>
        <p class="line">
          {hints?.length === 0
            ? "It gives none. Only Chromium-based browsers do, and only on secure pages."
            : "Any page can ask for these, whatever the User-Agent says."}
        </p>
        <Facts rows={hints ?? []} />
      </section>
    </div>
  );
}
