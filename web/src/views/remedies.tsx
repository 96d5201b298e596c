import type { ComponentChildren, VNode } from "preact";
import { isResolverInDoubt, type remediesOf, resultIn } from "../rules/answer";
import { type Remedy, remedyFor } from "../rules/remedies";
import type { State } from "../state";

/** The first remedy is unfolded. The others wait, because the first often ends their problems too. */
export function Remedies({
  remedies,
  children,
}: {
  remedies: ReturnType<typeof remediesOf>;
  children?: ComponentChildren;
}): VNode | null {
  const [first, ...later] = remedies;
  if (!first) return null;
  return (
    <Advice title={first.title}>
      {children}
      <Steps remedy={first} />
      {later.map((remedy) => (
        <details>
          <summary>Then: {remedy.title}</summary>
          <p>{remedy.problem}</p>
          {remedy.steps.length > 0 ? <Steps remedy={remedy} /> : <p>The steps above end this too.</p>}
        </details>
      ))}
    </Advice>
  );
}

export function hasNoteOnDNS(state: State): boolean {
  return resultIn(state, "dns").tone === "informational" || isResolverInDoubt(state);
}

/** A third party's DNS service is no leak if the visitor chose it, and only they know whether they did. */
export function AdviceOnDNS({ state }: { state: State }): VNode {
  return (
    <Advice title="If you did not choose that DNS service, use your VPN’s">
      <Steps remedy={remedyFor("dns", state.page.agent)} />
    </Advice>
  );
}

export function Advice({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <div class="remedy" id="advice">
      <h3>
        <span>What to do:</span> {title}
      </h3>
      {children}
    </div>
  );
}

export function Steps({ remedy }: { remedy: Pick<Remedy, "steps"> }): VNode {
  return (
    <ol>
      {remedy.steps.map((step) => (
        <li>{step.split("`").map((part, i) => (i % 2 === 1 ? <code>{part}</code> : part))}</li>
      ))}
    </ol>
  );
}

/** The command that tests this site from a terminal. A shell would take the brackets of an IPv6 address for a pattern. */
export function checkCommand(): string {
  const { host } = location;
  return host.startsWith("[") ? `dyetrace check "${host}"` : `dyetrace check ${host}`;
}
