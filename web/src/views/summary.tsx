import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { OutsideOffer } from "../api/types.gen";
import { reloadOverTCP } from "../probes/settle";
import {
  type Answer,
  addressHidden,
  addressProbablyHidden,
  answerOf,
  cannotTell,
  type Line,
  linesOf,
  probablyHidden,
  remediesOf,
  resultIn,
} from "../rules/answer";
import { isAboutPaths, isAlarm } from "../rules/finding";
import { standing } from "../rules/findings";
import { companyOf } from "../rules/problems";
import { versionsBeyondSite } from "../rules/reach";
import { restrictWebRTC } from "../rules/remedies";
import { hasPublicAddress, webEndpoints } from "../rules/sightings";
import { coverOf, summarise } from "../rules/summary";
import type { State } from "../state";
import { Findings, unfold } from "./card";
import { CoverContext, Icon } from "./parts";
import { Advice, AdviceOnDNS, checkCommand, hasNoteOnDNS, Remedies, Steps } from "./remedies";
import { WithTerms } from "./terms";

export function SummaryPanel({
  state,
  testOutside,
}: {
  state: State;
  testOutside: (offer: OutsideOffer) => void;
}): VNode {
  const { tone, headline, detail, findings, awaited } = summarise(state);
  const { better_url: betterURL, local, outside: offer } = state.page;
  const running = state.running.length > 0;
  const answer = answerOf(state);
  const lines = hasPublicAddress(state) ? linesOf(state) : [];
  // The audit above has answered the question, and this panel only adds to it.
  const followsAudit = state.page.offers_audit && !state.askedOutside;
  const standingOut = findings.filter((finding) => !isAboutPaths(finding));
  const evidence = findings.filter(isAboutPaths);
  return (
    <section
      class={`summary answer tone-${answer.colour}`}
      id="summary"
      data-tone={tone}
      data-awaited={awaited?.join(" ")}
      aria-labelledby="summary-title"
    >
      <div role="status">
        <h1 class="question">{followsAudit ? "This browser" : "Am I hidden?"}</h1>
        <div class="summary-head">
          <AnswerIcon answer={answer} />
          <h2 id="summary-title">{followsAudit ? headline : answer.word}</h2>
        </div>
        <p>
          {!followsAudit && <b>{headline.replace(/[^…]$/, "$&.")} </b>}
          {/* The lines say what leaks, and in more detail. */}
          {!isAlarm(tone) && detail}
        </p>
      </div>
      <Lines lines={lines} />
      {lines.length > 0 && <NextStep state={state} answer={answer} />}
      <p class="actions">
        {offer ? (
          <button
            type="button"
            id="test-outside"
            class="primary"
            aria-describedby="whom"
            aria-disabled={running}
            onClick={() => running || testOutside(offer)}
          >
            Test my real connection
          </button>
        ) : (
          <TestAgain />
        )}
        {lines.length > 0 && !state.baseline && <a href="#baseline">Get a certain answer</a>}
        <a href="#share">Share</a>
        {!local && state.plan?.torrent && <a href="/tools/torrent">Test a torrent client</a>}
        {betterURL && (
          <a href={betterURL}>{local ? "HTTPS page, for TLS and HTTP/2" : `Some tests work only at ${betterURL}`}</a>
        )}
      </p>
      {offer && (
        <p class="aside" id="whom">
          This asks {offer.stun.join(" and ")} for your addresses
          {offer.whoami.length > 0 && `, and looks up ${offer.whoami.join(" and ")} to find who answers your DNS`}.
          Their owners will see that, and your DNS service may be asked for the names of your addresses.
        </p>
      )}
      {findings.length > 0 && (
        <div>
          {evidence.length > 0 && (
            <details>
              <summary>How the page knows</summary>
              <WithTerms>
                {isAlarm(tone) && <p>{detail}</p>}
                <Findings findings={evidence} />
              </WithTerms>
            </details>
          )}
          {standingOut.length > 0 && (
            <details>
              <summary>What makes your browser stand out</summary>
              <WithTerms>
                <p>None of this shows your address.</p>
                <Findings findings={standingOut} withFixes />
              </WithTerms>
            </details>
          )}
        </div>
      )}
    </section>
  );
}

/** An answer has its final colour, whatever the page knows of the visitor's cover. */
function AnswerIcon({ answer }: { answer: Answer }): VNode {
  return (
    <CoverContext.Provider value={undefined}>
      <Icon tone={answer.colour} />
    </CoverContext.Provider>
  );
}

function Lines({ lines }: { lines: Line[] }): VNode | null {
  if (lines.length === 0) return null;
  return (
    <ul class="lines" aria-label="What each test found">
      {lines.map((line) => (
        <li class={`tone-${line.colour}`} data-test={line.card}>
          <a href={`#${line.card}`} onClick={() => unfold(line.card)}>
            <AnswerIcon answer={line} />
            <span>
              {line.title} <small>{`(${line.name})`}</small>
            </span>
            <b>{line.word}</b>
          </a>
          {line.remark && <p>{line.remark}</p>}
        </li>
      ))}
    </ul>
  );
}

function NextStep({ state, answer }: { state: State; answer: Answer }): VNode | null {
  const remedies = remediesOf(state);
  if (remedies.length > 0) {
    const canRememberNow = !state.baseline && coverOf(state) === "bare";
    return (
      <Remedies remedies={remedies}>
        {canRememberNow && (
          <p>
            First <a href="#baseline">let the page remember this network</a>, so that it can tell for certain whether
            your VPN hides it.
          </p>
        )}
      </Remedies>
    );
  }
  if (answer.colour === "running") return null;
  if ([probablyHidden, addressProbablyHidden, cannotTell].includes(answer)) return <WhoseAddress state={state} />;
  if (answer === addressHidden) return <TestDNSElsewhere />;
  if (hasNoteOnDNS(state)) return <AdviceOnDNS state={state} />;
  if (answer.colour === "unknown") {
    const retry = state.outside
      ? "Test on a public dyetrace site, which sees every path."
      : "Test again. If the same line stays untested, try another server of your VPN, or another browser.";
    const lacksWebRTC = resultIn(state, "webrtc").tone === "unknown" && !state.failure;
    if (state.largePackets?.includes("lost")) {
      return (
        <Advice title="Mend your IPv6 first">
          <p>
            Large packets are being lost, which stops a part of the test. In your VPN’s settings, lower “MTU” to 1280.
          </p>
        </Advice>
      );
    }
    const [beyondSite] = versionsBeyondSite(state);
    if (beyondSite) return <TestVersionElsewhere version={beyondSite} />;
    return (
      <Advice title="Do not count on being hidden yet">
        <Steps remedy={{ steps: [retry, ...(lacksWebRTC ? restrictWebRTC(state.page.agent) : [])] }} />
      </Advice>
    );
  }
  return (
    <Advice title="Nothing, for now">
      <p>
        This holds while your VPN is connected. <a href="/watch">See whether you stay hidden when it drops.</a>
      </p>
    </Advice>
  );
}

function TestVersionElsewhere({ version }: { version: number }): VNode {
  return (
    <Advice title={`Test IPv${version} elsewhere`}>
      <p>
        This site cannot test IPv{version}, so do not count on being hidden yet. Use a site that can, or run{" "}
        <code>dyetrace audit</code> on this computer.
      </p>
    </Advice>
  );
}

function TestDNSElsewhere(): VNode {
  return (
    <Advice title="Test your DNS elsewhere">
      <p>
        Use a site that has a DNS leak test, or run <code>{checkCommand()}</code> on this computer.
      </p>
      <p>
        This holds while your VPN is connected.{" "}
        <a href="/watch">See whether your address stays hidden when it drops.</a>
      </p>
    </Advice>
  );
}

function WhoseAddress({ state }: { state: State }): VNode {
  const companies = new Set(webEndpoints(state).map((endpoint) => companyOf(endpoint) ?? endpoint.address));
  const seenAs = new Intl.ListFormat("en-GB").format(companies);
  return (
    <Advice title="Check whose address this is">
      {standing(state) === "hidden" ? (
        <p>
          Sites see {seenAs}, and not the network that you remembered. If you have not moved to another network since,
          your VPN hides you.
        </p>
      ) : (
        <p>
          Sites see {seenAs}. If that names your own provider or your workplace, you are exposed.{" "}
          {!state.baseline && <a href="#baseline">Let the page check that for you.</a>}
        </p>
      )}
    </Advice>
  );
}

function TestAgain(): VNode {
  const [waiting, setWaiting] = useState(false);
  const again = (): void => {
    if (!waiting) void reloadOverTCP();
    setWaiting(true);
  };
  return (
    <button type="button" id="test-again" class="primary" aria-disabled={waiting} onClick={again}>
      {waiting ? "Starting…" : "Test again"}
    </button>
  );
}
