// What the tools' forms share.
import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { explain, Refusal } from "../api/client";
import type { PageData, ToolData } from "../api/types.gen";
import { type CardTone, Icon } from "../views/parts";

export interface ToolProps {
  page: PageData;
  tool: ToolData;
}

export interface Mistake {
  field?: string;
  text: string;
}

/** A value from the link. It is in the fragment, which a browser does not send. */
export function linked(name: string): string | undefined {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? undefined;
}

export function link(values: Record<string, string>): void {
  history.replaceState(null, "", `#${new URLSearchParams(values)}`);
}

/** The visitor's address, if it is one worth asking about. */
export function ownAddress({ connection: { ip } }: PageData): string {
  return ip.scope === "public" ? ip.address : "";
}

interface FieldProps {
  name: string;
  label: string;
  initial?: string;
  example?: string;
  options?: readonly (readonly [value: string, label: string])[];
  secret?: boolean;
  narrow?: boolean;
  onInput?: (value: string) => void;
}

export function Field(props: FieldProps & { mistake: Mistake | undefined }): VNode {
  const { name, label, initial, example, options, secret, narrow, onInput, mistake } = props;
  const wrong = mistake?.field === name;
  const shared = { id: name, name, "aria-invalid": wrong, "aria-describedby": `${name}-error` };
  const typed = {
    ...shared,
    defaultValue: initial,
    placeholder: example,
    autocomplete: "off",
    autocapitalize: "none" as const,
    spellcheck: false,
    onInput: (event: { currentTarget: HTMLInputElement }) => onInput?.(event.currentTarget.value),
  };
  return (
    <div class={narrow ? "field narrow" : "field"}>
      <label for={name}>{label}</label>
      {options ? (
        <select {...shared}>
          {options.map(([value, text]) => (
            <option value={value} selected={value === initial}>
              {text}
            </option>
          ))}
        </select>
      ) : secret ? (
        <input {...typed} type="password" />
      ) : (
        <input {...typed} type="text" />
      )}
      <p class="error" id={`${name}-error`} role="alert">
        {wrong && mistake.text}
      </p>
    </div>
  );
}

interface CheckProps<Result> {
  fields: FieldProps[];
  action: string;
  /** Said under the form, before anything is asked. */
  note?: ComponentChildren;
  /** Keeps what was typed out of the link. */
  confidential?: boolean;
  run: (values: Record<string, string>) => Promise<Result>;
  show: (result: Result) => VNode;
}

/** A form whose work the server does. A link fills it in, and never starts it. */
export function Check<Result>({ fields, action, note, confidential, run, show }: CheckProps<Result>): VNode {
  const [state, setState] = useState<{ running?: boolean; result?: Result; mistake?: Mistake }>({});
  const [initial] = useState(() => fields.map((field) => (!confidential && linked(field.name)) || field.initial));
  const latest = useRef(0);
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const turn = ++latest.current;
    setState({ running: true });
    const next = await run(values).then(
      (result) => ({ result }),
      (error: unknown) => ({
        mistake: { text: explain(error), field: error instanceof Refusal ? error.field : undefined },
      }),
    );
    if (turn !== latest.current) return;
    // A pasted URL may hold a login or a token, and so may what could not be read.
    if (!confidential) link("result" in next && !/[@/?]/.test(Object.values(values).join()) ? values : {});
    setState(next);
  };
  const { running, result, mistake } = state;
  return (
    <div data-state={running ? "running" : "done"}>
      <form
        class="panel"
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <div class="fields">
          {fields.map((field, i) => (
            <Field {...field} initial={initial[i]} mistake={mistake} />
          ))}
        </div>
        <p class="submit">
          <button type="submit" class="primary">
            {action}
          </button>
          <span role="status">{running && <Status tone="running">Checking</Status>}</span>
        </p>
        <p class="error" role="alert">
          {!fields.some(({ name }) => name === mistake?.field) && mistake?.text}
        </p>
        {note && <p class="aside">{note}</p>}
      </form>
      <div aria-live="polite">{result !== undefined && show(result)}</div>
    </div>
  );
}

/** For a value that goes into a route's path, where nothing is no request at all. */
export function required(values: Record<string, string>, name: string): string {
  const value = values[name]?.trim() ?? "";
  if (/^\.*$/.test(value)) throw new Refusal("No address or host name was given.", name);
  return value;
}

export function Result(props: { title: ComponentChildren; tone?: CardTone; children: ComponentChildren }): VNode {
  return (
    <section class="panel" id="result" data-tone={props.tone ?? "measured"} aria-labelledby="result-title">
      <h2 id="result-title">
        {props.tone && <Icon tone={props.tone} />}
        <span>{props.title}</span>
      </h2>
      {props.children}
    </section>
  );
}

export function Status({ tone, children }: { tone: CardTone; children: ComponentChildren }): VNode {
  return (
    <span class={`badge tone-${tone}`}>
      <Icon tone={tone} />
      {children}
    </span>
  );
}
