import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { WatchVerdict } from "../rules/watch";
import { download } from "../share/download";
import { accountOf, toJSON, toText } from "./export";
import { drawPicture } from "./picture";
import type { WatchRecord } from "./record";

interface Props {
  record: WatchRecord;
  verdict: WatchVerdict;
  onSave: () => void;
}

export function SavePanel({ record, verdict, onSave }: Props): VNode {
  const [masked, setMasked] = useState(true);
  const save = (extension: string, content: Blob | null): void => {
    download(`dyetrace-watch.${extension}`, content);
    if (content) onSave();
  };
  const savePicture = (): void => drawPicture(accountOf(record, verdict, masked)).toBlob((blob) => save("png", blob));
  const saveText = (): void =>
    save("txt", new Blob([toText(accountOf(record, verdict, masked))], { type: "text/plain;charset=utf-8" }));
  const saveJSON = (): void => save("json", new Blob([toJSON(record, verdict)], { type: "application/json" }));
  return (
    <section class="panel save" id="save" aria-labelledby="save-title">
      <h2 id="save-title">Keep it, or send it to your VPN’s support</h2>
      <label>
        <input
          type="checkbox"
          id="masked"
          checked={masked}
          onChange={(event) => setMasked(event.currentTarget.checked)}
        />
        Hide most of each address in the picture and the text. The names of providers stay visible.
      </label>
      <p class="actions">
        <button type="button" id="save-picture" onClick={savePicture}>
          Save as picture
        </button>
        <button type="button" id="save-text" onClick={saveText}>
          Save as text
        </button>
        <button type="button" id="save-record" onClick={saveJSON}>
          Save as JSON, with addresses
        </button>
      </p>
    </section>
  );
}
