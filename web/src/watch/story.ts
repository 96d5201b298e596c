// Tells what happened during a watch, one line for each leak or cut, for someone who knows no terms.
import { isAlarm, type Status } from "../rules/finding";
import type { Source } from "../rules/relation";
import type { WatchVerdict } from "../rules/watch";
import { blindSpans } from "../rules/watch-blind";
import type { Leak } from "../rules/watch-leaks";
import { holds, list, type Showing, sourceOf } from "../rules/watch-remark";
import { lastSeen, outages, presentExits, roundMs, type WatchRecord } from "./record";
import { lengthOf, type Span } from "./spans";

/** A NAT with a pool of addresses would fill the line. */
const mostNamed = 3;

export interface Line {
  tone: Status;
  text: string;
}

/** How a story is told. */
export interface Voice {
  /** Whether the watch is still running. */
  isLive: boolean;
  /** The device's own, if it is undefined. */
  timeZone?: string;
  /** Gets every text that comes from outside, such as an address or an operator's name. */
  quote(text: string): string;
}

export function lengthInWords(ms: number): string {
  const seconds = Math.max(Math.round(ms / 1000), 1);
  return seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** The time of day, with seconds, of a moment in a record. */
export function timeOfDay({ started }: WatchRecord, time: number, timeZone?: string): string {
  return new Date(Date.parse(started) + time).toLocaleTimeString("en-GB", { timeZone });
}

/**
 * From the second of a first sighting to that of the round after the last one. Both are seconds of the clock, so that
 * the length that is told is the difference of the times that are told.
 */
export function inWholeSeconds({ started, duration }: WatchRecord, [first, last]: Span): Span {
  const floor = (time: number): number => time - ((Date.parse(started) + time) % 1000);
  const from = floor(first);
  return [from, Math.max(floor(Math.min(last + roundMs, duration)), from + 1000)];
}

/** The leaks come first, since they are the answer. */
export function tell(record: WatchRecord, verdict: WatchVerdict, voice: Voice): Line[] {
  const teller = new Teller(record, verdict, voice);
  return [...teller.leaks(), ...teller.proxy(), ...teller.cuts(), ...teller.blindness(), ...teller.surroundings()];
}

class Teller {
  constructor(
    private readonly record: WatchRecord,
    private readonly verdict: WatchVerdict,
    private readonly voice: Voice,
  ) {}

  leaks(): Line[] {
    const open = this.voice.isLive ? "It is still going on." : "It had not ended when the test did.";
    return this.verdict.leaks.map((leak) => {
      const [from, to] = inWholeSeconds(this.record, leak.span);
      const sentences = [
        `From ${this.at(from)} to ${this.at(to)} (${lengthInWords(to - from)}), ${this.whatShowed(leak)}.`,
      ];
      if (!leak.isCertain) sentences.push(this.doubtAbout(leak));
      if (leak.isOpen) sentences.push(open);
      return { tone: leak.isCertain ? "leak" : "warning", text: sentences.join(" ") };
    });
  }

  proxy(): Line[] {
    const passedOn = this.verdict.findings.find(({ rule, status }) => rule === "headers.baseline" && isAlarm(status));
    if (!passedOn) return [];
    return [
      {
        tone: passedOn.status,
        text: `Your proxy tells sites your own address, ${this.voice.quote(passedOn.subject ?? "")}.`,
      },
    ];
  }

  cuts(): Line[] {
    const isHidden = this.verdict.word === "Hidden";
    const web = this.record.tracks.filter(({ lane }) => lane === "https");
    const cuts = outages(this.record);
    return cuts.map((cut): Line => {
      const [length, time] = [lengthInWords(lengthOf(cut)), this.at(cut[0]).slice(0, "14:03".length)];
      const wasCut = `Your connection was cut for ${length} at ${time}`;
      const isOver = web.some((track) => lastSeen(track) >= cut[1]);
      if (!isOver && this.voice.isLive) return note(`Your connection has been cut for ${length}, since ${time}.`);
      if (!isOver) return note(`${wasCut}, and was not back when the test ended.`);
      if (cut[0] < this.verdict.vpnFrom) return note(`${wasCut}.`);
      if (this.verdict.word === "Address hidden") return note(`${wasCut}, and your address did not show.`);
      if (!isHidden) return note(`${wasCut}.`);
      const moral = cut === cuts.at(-1) ? " That is what a working kill switch looks like." : "";
      return { tone: "consistent", text: `${wasCut}, and your address did not show.${moral}` };
    });
  }

  blindness(): Line[] {
    return blindSpans(this.record).map(({ reason, spans }) => ({
      tone: "unknown",
      text: `${this.during(spans)}, ${reason}. A leak then may have been missed.`,
    }));
  }

  /** What sites see, and who looks names up, where no leak has said so. */
  surroundings(): Line[] {
    const { findings, leaks } = this.verdict;
    if (leaks.length > 0) return [];
    const lines: Line[] = [];
    const present = presentExits(this.record).map(sourceOf);
    const sitesSee = `${this.voice.isLive ? "Sites now see" : "At the end, sites saw"} ${this.name(present)}`;
    if (present.length > 0)
      lines.push({
        tone: holds(findings, "watch.unprotected") ? "leak" : "informational",
        text: `${sitesSee}${this.whose(present)}.`,
      });
    if (holds(findings, "watch.other_exit"))
      lines.push(note("Your address changed, as it does when a VPN moves to another server."));
    if (holds(findings, "watch.before")) lines.push(note("What showed before your VPN connected is not counted."));
    if (["watch.unclear_resolver", "watch.resolver", "dns.baseline"].some((rule) => holds(findings, rule))) {
      const resolvers = this.record.tracks.filter(({ lane }) => lane === "dns").map(sourceOf);
      lines.push(note(`The names of the sites you visit are looked up by ${this.owners(resolvers)}.`));
    }
    return lines;
  }

  private whose(present: Source[]): string {
    if (holds(this.verdict.findings, "watch.unprotected")) return ": the network that you remembered as your own";
    if (holds(this.verdict.findings, "watch.no_vpn")) return ", which looks like a home or mobile connection";
    return present.every(({ address }) => this.record.disguises.includes(address)) ? ", which looks like a VPN" : "";
  }

  private whatShowed({ showings, isCertain }: Leak): string {
    const of = (wanted: Showing["kind"]): Showing[] => showings.filter(({ kind }) => kind === wanted);
    const sources = (wanted: Showing["kind"]): Source[] => of(wanted).map(({ source }) => source);
    const parts: string[] = [];
    if (of("address").length > 0) {
      const way = of("address").every(({ lane }) => lane === "webrtc")
        ? " through the browser’s video-call feature (WebRTC)"
        : "";
      parts.push(
        `sites could see ${isCertain ? "your own" : "a second"} address${way}: ${this.name(sources("address"))}`,
      );
    }
    if (of("lookups").length > 0) {
      parts.push(
        `${isCertain ? "your own provider" : this.owners(sources("lookups"))} could see which sites you look up`,
      );
    }
    if (of("subnet").length > 0) {
      parts.push(
        `your site look-ups gave away ${isCertain ? "your own" : "a second"} network: ${this.name(sources("subnet"))}`,
      );
    }
    return parts.map((part, i) => (i === 0 ? part : capitalised(part))).join(". ");
  }

  private doubtAbout({ showings }: Leak): string {
    const rival = showings.find((showing) => showing.rival)?.rival;
    if (rival) return `If that or ${this.name([rival])} is your own, you were exposed.`;
    if (showings.every(({ kind, inOutage }) => kind === "lookups" && inOutage)) {
      return "The rest of your connection was cut then, so the look-ups went around the VPN.";
    }
    return "If that is your own network, you were exposed.";
  }

  private at(time: number): string {
    return timeOfDay(this.record, time, this.voice.timeZone);
  }

  private during(spans: Span[]): string {
    const named = spans.map(([from, to], i) => `${i === 0 ? "From" : "from"} ${this.at(from)} to ${this.at(to)}`);
    return few(named);
  }

  /** Addresses, and then their operators. */
  private name(sources: Source[]): string {
    const addresses = few(sources.map(({ address }) => this.voice.quote(address)));
    const operators = sources.flatMap((source) => organisationOf(source) || []).map(this.voice.quote);
    return operators.length > 0 ? `${addresses} (${few(operators)})` : addresses;
  }

  private owners(sources: Source[]): string {
    return few(sources.map((source) => this.voice.quote(organisationOf(source) || source.address)));
  }
}

function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function note(text: string): Line {
  return { tone: "informational", text };
}

export function organisationOf({ network }: Source): string | undefined {
  return network?.status === "known" ? network.organization : undefined;
}

/** Lists the first of some items, each once. */
function few(items: string[]): string {
  const distinct = [...new Set(items)];
  const rest = distinct.length - mostNamed;
  return list(rest > 0 ? [...distinct.slice(0, mostNamed), `${rest} more`] : distinct);
}
