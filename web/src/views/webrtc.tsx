import type { VNode } from "preact";
import type { Gathering } from "../probes/webrtc";
import { type AddressClass, type Candidate, type CandidateType, candidateTypes, classify } from "../rules/candidate";
import { describe } from "../rules/relation";
import type { State } from "../state";
import { type About, Card, Notice, outcome } from "./card";
import { breakable, copyFact, count, Facts, list } from "./parts";

const about: About = {
  id: "webrtc",
  title: "Browser calls (WebRTC)",
  measured: "The addresses that your browser offers for calls. No camera or microphone is asked for.",
  means:
    "Any page can collect these. A public address other than your web address can give away who is behind a VPN. Local addresses and .local names are not leaks.",
  cannot: "What other browsers, apps or pages with camera permission would reveal.",
};

const typeNames: Record<CandidateType, string> = {
  host: "host",
  srflx: "server-reflexive",
  relay: "relay",
  prflx: "peer-reflexive",
  unknown: "unknown",
};

const classNames: Record<AddressClass, string> = {
  public: "Public address",
  local: "Private or local address",
  obfuscated: "A made-up name, which shows nothing",
  hostname: "Host name",
};

const gatheringNotes: Record<Gathering, string | undefined> = {
  complete: undefined,
  restricted: "A setting or an extension keeps WebRTC from sending anything directly.",
  unsupported: "This browser has no WebRTC, or has it turned off.",
  timed_out: "The browser was still waiting for an answer when time ran out. Something on the way may block WebRTC.",
  failed: "WebRTC stopped with an error. An extension may have changed it.",
};

export function WebRTCCard({ state }: { state: State }): VNode {
  const { candidates, exposed, gathering, page, plan } = state;
  const classOf = (address: string): AddressClass => classify(address, page.treat_as_public);
  const ofClass = (wanted: AddressClass): string[] => [
    ...new Set(candidates.filter((c) => c.type !== "relay" && classOf(c.address) === wanted).map((c) => c.address)),
  ];
  const counts = candidateTypes.map((type) => `${candidates.filter((c) => c.type === type).length} ${typeNames[type]}`);
  const hidden = ofClass("obfuscated").length;
  const details = plan && (
    <>
      <Facts
        rows={[
          ["STUN servers", list(state.askedOutside ? (page.outside?.stun ?? []) : plan.stun_urls)],
          ["They heard from", state.askedOutside ? undefined : list(state.report?.stun.map(describe) ?? [])],
        ]}
      />
      {candidates.map((candidate, index) => (
        <CandidateDetails candidate={candidate} number={index + 1} classOf={classOf} />
      ))}
    </>
  );
  return (
    <Card about={about} {...outcome(state, "webrtc")} details={details}>
      <Notice>{state.failure ?? (gathering && gatheringNotes[gathering])}</Notice>
      {plan?.stun_urls.length === 0 && !state.askedOutside && (
        <Notice>This site has its STUN server turned off, so it cannot learn what WebRTC shows.</Notice>
      )}
      {plan && (
        <Facts
          rows={[
            [
              "Public",
              exposed.length > 0
                ? exposed.map((source) => <code class="stacked">{breakable(source.address)}</code>)
                : "None",
            ],
            ["Local", list(ofClass("local"))],
            ["Made-up names", hidden > 0 ? count(hidden, ".local name") : "None"],
            ["Host names", ofClass("hostname").join(", ") || undefined],
            ["Candidates", counts.join(", ")],
          ]}
        />
      )}
    </Card>
  );
}

function CandidateDetails(props: {
  candidate: Candidate;
  number: number;
  classOf: (address: string) => AddressClass;
}): VNode {
  const { candidate, number, classOf } = props;
  const related = candidate.relatedAddress;
  return (
    <>
      <h4>
        Candidate {number}: {typeNames[candidate.type]}
      </h4>
      <Facts
        rows={[
          ["Address", <code>{breakable(candidate.address)}</code>],
          [
            "Class",
            classNames[classOf(candidate.address)] +
              (candidate.type === "relay" ? "; the relay’s own, so not compared" : ""),
          ],
          ["Port", candidate.port],
          ["Protocol", candidate.protocol],
          ["TCP type", candidate.tcpType],
          ["Related address", related ? `${related} (${classNames[classOf(related)].toLowerCase()})` : "Not given"],
          ["Related port", candidate.relatedPort],
          copyFact("Raw line", candidate.raw),
        ]}
      />
    </>
  );
}
