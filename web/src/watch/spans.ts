// Stretches of time, in milliseconds.

export type Span = [from: number, to: number];

export const lengthOf = ([from, to]: Span): number => to - from;

/** Sorts spans, and makes one of those that lie no further apart than `within`. */
export function joined(spans: Span[], within: number): Span[] {
  const result: Span[] = [];
  for (const [from, to] of [...spans].sort((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && from - last[1] <= within) last[1] = Math.max(last[1], to);
    else result.push([from, to]);
  }
  return result;
}

/** The parts of some spans that lie within another. */
export function clipped(spans: Span[], [start, end]: Span): Span[] {
  return spans
    .filter(([from, to]) => to >= start && from <= end)
    .map(([from, to]) => [Math.max(from, start), Math.min(to, end)]);
}

/** The gaps of more than `within` that follow the first span, until the end. */
export function gapsBetween(spans: Span[], end: number, within: number): Span[] {
  const covered = joined([...spans, [end, end]], within);
  return covered.slice(1).map(([to], i) => [covered[i]?.[1] ?? 0, to]);
}

/** The pieces of more than `within` that are left of some spans when others are cut out. */
export function without(spans: Span[], others: Span[], within: number): Span[] {
  return spans.flatMap(([from, to]) => {
    const overlapping = others.filter(([start, end]) => start < to && end > from);
    return gapsBetween([[from, from], ...overlapping], to, within);
  });
}
