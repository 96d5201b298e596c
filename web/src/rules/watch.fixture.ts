// Made-up watches for tests.
import { newRecord, noteRead, noteRound, noteSighting } from "../watch/record";
import { makeBaseline } from "./baseline";
import { from, isp4, isp6 } from "./states.fixture";

export const examples = ["198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15", "2001:db8::/32"];
export const ispResolver = from("203.0.113.53", 64501);
export const baseline = makeBaseline([isp4, isp6], [ispResolver], new Date());

/** Thirty seconds from 14:03 UTC, in which each source is seen in its lane from one second to another. */
export function watched(...stretches) {
  const record = { ...newRecord(new Date("2026-03-04T14:03:00Z")), reachable: [4, 6] };
  for (let time = 0; time <= 30_000; time += 500) {
    noteRound(record, time);
    noteRead(record, [0, time]);
    for (const [lane, source, start = 0, end = 30] of stretches) {
      if (time >= start * 1000 && time <= end * 1000) noteSighting(record, lane, source, time);
    }
  }
  return record;
}
