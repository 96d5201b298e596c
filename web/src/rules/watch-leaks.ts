// Gathers what a watch's alarms saw into leaks. One failure of a VPN shows in several kinds of probe, and is one leak.
import { outageMs, roundMs, type Track, type WatchRecord } from "../watch/record";
import { joined, lengthOf, type Span, without } from "../watch/spans";
import { isAlarm } from "./finding";
import type { Remark, Showing } from "./watch-remark";

/** Showings that lie closer together than this are one leak. It forgives one lost WebRTC probe. */
const sameLeakMs = 5 * roundMs;
/** Look-ups begin and cease to leak a little before or after the rest, since resolvers retry. */
const slackMs = 5000;

export interface Leak {
  span: Span;
  /** Whether the remembered network showed, and not just one that may be the visitor's. */
  isCertain: boolean;
  /** Whether it was still going on at the end of the record. */
  isOpen: boolean;
  /** Whether the VPN carried other traffic meanwhile. If it did not, the kill switch is what failed. */
  isBesideVPN: boolean;
  showings: Showing[];
}

type Episode = Pick<Leak, "span" | "isCertain" | "showings">;

/** The leaks in the order of their starts. */
export function leaksOf(record: WatchRecord, remarks: Remark[]): Leak[] {
  const alarms = remarks.filter(([{ status }]) => isAlarm(status));
  const shown = (isCertain: boolean): Showing[] =>
    alarms.filter(([{ status }]) => (status === "leak") === isCertain).flatMap(([, , showings = []]) => showings);
  const episodes: Episode[] = [];
  // The gravest come first. A lesser one that lies within one of them is a part of it, and a longer one is another leak.
  for (const isCertain of [true, false]) {
    const addresses = shown(isCertain).filter(({ kind }) => kind === "address");
    const lookups = shown(isCertain).filter(({ kind }) => kind !== "address");
    for (const episode of [...episodesOf(addresses, isCertain), ...episodesOf(lookups, isCertain)]) {
      const isGraver = (other: Episode): boolean =>
        other.isCertain !== isCertain || (hasAddress(other) && !hasAddress(episode));
      const whole = episodes.find((other) => isGraver(other) && liesWithin(episode.span, other.span));
      if (!whole) episodes.push(episode);
      else if (whole.isCertain === isCertain) absorb(whole, episode);
    }
  }
  const leaking = [...shown(true), ...shown(false)].filter(({ kind }) => kind === "address");
  const sound = record.tracks.filter(
    ({ lane, name }) => lane === "https" && !leaking.some(({ source }) => source.address === name),
  );
  return episodes
    .map((episode) => ({
      ...episode,
      isOpen: record.duration - episode.span[1] <= sameLeakMs,
      isBesideVPN: isBeside(episode.span, sound),
    }))
    .sort((a, b) => a.span[0] - b.span[0]);
}

export function hasAddress({ showings }: Episode): boolean {
  return showings.some(({ kind }) => kind === "address");
}

function episodesOf(showings: Showing[], isCertain: boolean): Episode[] {
  const all = showings.flatMap(({ spans }) => spans);
  return joined(all, sameLeakMs).map((span) => ({
    span,
    isCertain,
    showings: showings.filter(({ spans }) => spans.some(([from, to]) => from >= span[0] && to <= span[1])),
  }));
}

function liesWithin([from, to]: Span, [start, end]: Span): boolean {
  const touches = from <= end + sameLeakMs && to >= start - sameLeakMs;
  return touches && from >= start - slackMs && to <= end + slackMs;
}

function absorb(whole: Episode, part: Episode): void {
  whole.span = [Math.min(whole.span[0], part.span[0]), Math.max(whole.span[1], part.span[1])];
  whole.showings.push(...part.showings);
}

/** Whether the VPN's own addresses answered for most of a leak. A short one may be a quick drop, unless it was there from the start. */
function isBeside(span: Span, sound: Track[]): boolean {
  const answered = sound.flatMap(({ spans }) => spans);
  const alone = without([span], answered, 0).reduce((sum, piece) => sum + lengthOf(piece), 0);
  const together = lengthOf(span) - alone;
  return together >= alone && (together > slackMs || span[0] <= outageMs);
}
