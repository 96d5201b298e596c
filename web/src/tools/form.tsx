// What the tools' forms share.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Refusal } from "../api/busy";
import { explain } from "../api/client";
import type { PageData, ToolData } from "../api/types.gen";
import { type CardTone, Copyable, Icon } from "../views/parts";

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

function linkTo(values: Record<string, string>): string {
  return `${location.origin}${location.pathname}#${new URLSearchParams(values)}`;
}

export function link(values: Record<string, string>): void {
  history.replaceState(null, "", linkTo(values));
}

/** Lets Back return to the result before this one. */
function linkAsNewPage(values: Record<string, string>): void {
  const isFirst = location.hash.length <= 1;
  if (isFirst || linkTo(values) === location.href) link(values);
  else history.pushState(null, "", linkTo(values));
}

export function CopyLink({ values }: { values: Record<string, string> }): VNode {
  return (
    <p class="aside link">
      Link to this: <Copyable name="link" text={linkTo(values)} />
    </p>
  );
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
  /** Keeps what was asked out of the address bar, and so out of the browser's history. */
  confidential?: boolean;
  /** Lets a link start it. That is only for look-ups, which connect to nothing that the link chooses. */
  startsFromLink?: boolean;
  /** The values that ask the same again. They come from the result, since what was typed may hold a login or a token. */
  linkOf: (result: Result, typed: Record<string, string>) => Record<string, string>;
  run: (values: Record<string, string>) => Promise<Result>;
  show: (result: Result) => VNode;
}

interface Progress<Result> {
  running?: boolean;
  result?: Result;
  again?: Record<string, string>;
  mistake?: Mistake;
}

/** A form whose work the server does. A link fills it in. */
export function Check<Result>(props: CheckProps<Result>): VNode {
  const { fields, action, note, confidential, startsFromLink, linkOf, run, show } = props;
  const [isStarting] = useState(() => startsFromLink && Boolean(linked(fields[0]?.name ?? "")));
  const [state, setState] = useState<Progress<Result>>({ running: isStarting });
  const [initial] = useState(() => fields.map((field) => (!field.secret && linked(field.name)) || field.initial));
  const formElement = useRef<HTMLFormElement>(null);
  const latest = useRef(0);
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const turn = ++latest.current;
    setState({ running: true });
    const next: Progress<Result> = await run(values).then(
      (result) => ({ result, again: linkOf(result, values) }),
      (error: unknown) => ({
        mistake: { text: explain(error), field: error instanceof Refusal ? error.field : undefined },
      }),
    );
    if (turn !== latest.current) return;
    if (!confidential) linkAsNewPage(next.again ?? {});
    setState(next);
  };
  useEffect(() => {
    if (isStarting && formElement.current) void submit(formElement.current);
  }, []);
  const { running, result, again, mistake } = state;
  return (
    <div data-state={running ? "running" : "done"}>
      <form
        ref={formElement}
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
      {again && <CopyLink values={again} />}
    </div>
  );
}

/** For a value that goes into a route's path, where nothing is no request at all. */
export function required(values: Record<string, string>, name: string): string {
  const value = values[name]?.trim() ?? "";
  if (/^\.*$/.test(value)) throw new Refusal("No address or host name was given.", name);
  return value;
}

export function Result(props: {
  id?: string;
  title: ComponentChildren;
  tone?: CardTone;
  children: ComponentChildren;
}): VNode {
  const { id = "result" } = props;
  return (
    <section class="panel" id={id} data-tone={props.tone ?? "measured"} aria-labelledby={`${id}-title`}>
      <h2 id={`${id}-title`}>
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
