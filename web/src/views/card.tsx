import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import { type Answer, answerIn, resultIn } from "../rules/answer";
import type { Area, Finding } from "../rules/finding";
import { fixForLooks } from "../rules/fixes";
import type { Tone } from "../rules/summary";
import type { State } from "../state";
import { appearance, type CardTone, CoverContext, Facts, Icon, toneLabels } from "./parts";
import { WithTerms } from "./terms";

/** The words of a card, which do not depend on the result. */
export interface About {
  id: string;
  title: string;
  measured: string;
  means: string;
  cannot: string;
}

/** Whether cards begin folded, as they do on the report. A page with one or two shows them whole. */
export const FoldedContext = createContext(false);

export function unfold(card: string): void {
  document.querySelector(`#${card} > details`)?.setAttribute("open", "");
}

interface Props {
  about: About;
  tone: CardTone;
  /** What the badge says and its colour, where the tone alone does not tell. */
  answer?: Answer;
  label?: string;
  findings?: Finding[];
  details?: ComponentChildren;
  children?: ComponentChildren;
}

export function Card(props: Props): VNode {
  const { about, tone, answer, label } = props;
  const byTone = appearance(tone, useContext(CoverContext));
  const colour = answer?.colour ?? byTone.tone;
  const head = (
    <>
      <h3 id={`${about.id}-title`}>{about.title}</h3>
      <span class={`badge tone-${colour}`}>
        <Icon tone={colour} />
        {answer?.word ?? label ?? byTone.label}
      </span>
    </>
  );
  const body = (
    <WithTerms>
      <Body {...props} />
    </WithTerms>
  );
  return (
    <section class="card" id={about.id} data-tone={tone} aria-labelledby={`${about.id}-title`} tabIndex={-1}>
      {useContext(FoldedContext) ? (
        <details class="fold">
          <summary class="card-head">{head}</summary>
          {body}
        </details>
      ) : (
        <>
          <div class="card-head">{head}</div>
          {body}
        </>
      )}
    </section>
  );
}

function Body({ about, findings = [], details, children }: Props): VNode {
  const compared = findings.filter((finding) => finding.compared.length > 0);
  return (
    <>
      <p class="measured">{about.measured}</p>
      <div class="result">
        <Findings findings={findings} />
        {children}
      </div>
      <div class="about">
        <p>
          <b>What it means.</b> {about.means}
        </p>
        <p>
          <b>What it cannot show.</b> {about.cannot}
        </p>
      </div>
      {(details || compared.length > 0) && (
        <details>
          <summary>
            Details<span class="sr-only"> of {about.title}</span>
          </summary>
          {details}
          {compared.map((finding) => (
            <div class="comparison">
              <h4>
                {toneLabels[finding.status]}: {finding.summary}
              </h4>
              <Facts rows={finding.compared.map(({ label, value }) => [label, value])} />
              <p class="aside">{finding.limit}</p>
            </div>
          ))}
        </details>
      )}
    </>
  );
}

export function Findings({ findings, withFixes }: { findings: Finding[]; withFixes?: boolean }): VNode | null {
  if (findings.length === 0) return null;
  // Findings with one remedy show it once, under the last of them.
  const fixes = findings.map((finding) => (withFixes ? fixForLooks(finding) : undefined));
  return (
    <ul class="findings">
      {findings.map((finding, i) => (
        <li data-rule={finding.rule} data-status={finding.status}>
          <Icon tone={finding.status} />
          <div>
            <span class="sr-only">{toneLabels[finding.status]}: </span>
            {finding.summary}
            {fixes[i] && fixes.lastIndexOf(fixes[i]) === i && <p class="fix">{fixes[i]}</p>}
          </div>
        </li>
      ))}
    </ul>
  );
}

/** What the card of one path shows. */
export function outcome(state: State, area: Area): { findings: Finding[]; tone: Tone; answer: Answer } {
  return { ...resultIn(state, area), answer: answerIn(state, area) };
}

/** Why a card has no result. */
export function Notice({ children }: { children: ComponentChildren }): VNode | null {
  return children ? <p class="notice">{children}</p> : null;
}

/** The card of a protocol that the page's connection does not show. */
export function UnavailableCard({ about, reason, link }: { about: About; reason: string; link?: string }): VNode {
  return (
    <Card about={about} tone="unavailable">
      <Notice>
        {reason}
        {link && (
          <>
            {" "}
            <a href={link}>Open the HTTPS page</a> to measure it. Your browser will warn you, because this server made
            its own certificate and no authority vouches for it. For a server of your own it is safe to go on.
          </>
        )}
      </Notice>
    </Card>
  );
}

/** The HTTPS page, where this one was loaded without it. */
export function httpsLink({ page }: State): string | undefined {
  return page.local ? page.better_url : undefined;
}
