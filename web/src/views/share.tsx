import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { answerOf, linesOf } from "../rules/answer";
import { download } from "../share/download";
import { buildExport, type Export, toMarkdown } from "../share/export";
import { drawPassport, passportSize } from "../share/passport";
import type { State } from "../state";

export function ShareCard({ state }: { state: State }): VNode {
  const [masked, setMasked] = useState(true);
  const canvas = useRef<HTMLCanvasElement>(null);
  const report = (): Export => buildExport(state, masked, new Date());
  const running = state.running.length > 0;
  useEffect(() => {
    if (canvas.current && !running) drawPassport(canvas.current, report(), answerOf(state), linesOf(state));
  }, [state, masked]);

  const saveText = (extension: string, type: string, text: string): void =>
    download(`dyetrace.${extension}`, new Blob([text], { type }));
  return (
    <section class="card share" id="share" aria-labelledby="share-title" tabIndex={-1}>
      <div class="share-controls">
        <h2 id="share-title">Keep or share this result</h2>
        <p class="measured">The files are made in your browser, and nothing is uploaded.</p>
        <label>
          <input
            type="checkbox"
            id="masked"
            checked={masked}
            onChange={(event) => setMasked(event.currentTarget.checked)}
          />
          Hide my city, my browser fingerprint and most of each address. Countries and companies stay visible.
        </label>
        <p class="actions">
          <button
            type="button"
            id="save-png"
            disabled={running}
            onClick={() => canvas.current?.toBlob((blob) => download("dyetrace.png", blob))}
          >
            Passport image
          </button>
          <button
            type="button"
            id="save-md"
            disabled={running}
            onClick={() => saveText("md", "text/markdown", toMarkdown(report()))}
          >
            Markdown
          </button>
          <button
            type="button"
            id="save-json"
            disabled={running}
            onClick={() => saveText("json", "application/json", JSON.stringify(report(), null, 2))}
          >
            JSON
          </button>
        </p>
      </div>
      <canvas
        ref={canvas}
        {...passportSize}
        role="img"
        aria-label="The passport image: the summary, your addresses and the result of each check"
      />
    </section>
  );
}
