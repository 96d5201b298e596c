// Finds an MTU black hole: a path that drops large IPv6 packets without telling their sender.
import { exchange, ping } from "../api/client";
import type { State } from "../state";

export type LargePackets = "pass" | "untested" | "lost-sending" | "lost-receiving" | "probably-lost";

/** A black hole makes a request hang. One that fails outright says nothing about packet sizes. */
type End = "answered" | "hung" | "failed";

/** It stops at the first loss, because the browser may send further requests over the connection that has stalled. */
export async function probeLargePackets({ plan, connections, report }: State): Promise<LargePackets> {
  const url = plan?.paths.find((path) => path.version === 6)?.http;
  const webWorks = connections.some(({ ip }) => ip.version === 6);
  // Neither protocol sends large packets at first, and neither names its visit until the server has answered it.
  const smallPacketsWork = [...(report?.stun ?? []), ...(report?.quic ?? []).map(({ ip }) => ip)].some(
    ({ version }) => version === 6,
  );
  if (!url || !(webWorks || smallPacketsWork)) return "untested";

  const origin = new URL(url).origin;
  // The steps share one connection, which the server closes with the last answer.
  const steps = [
    // Most browsers' TLS handshakes fill a packet, and then even a small request hangs.
    { large: {}, ifHung: webWorks ? "untested" : "probably-lost" },
    { large: { sent: true }, ifHung: "lost-sending" },
    { large: { received: true }, ifHung: "lost-receiving" },
  ] as const;
  for (const { large, ifHung } of steps) {
    let end = await endOf(exchange(origin, large));
    // A loss takes two hangs, and for the handshake the address test was the first. A request fails outright if
    // the browser gave it that test's connection, which the server ends after a while.
    const isConfirmed = end === "hung" && ifHung === "probably-lost";
    if (end !== "answered" && !isConfirmed) end = await endOf(exchange(origin, large));
    if (end === "failed") return "untested";
    // A connection that has gone altogether hangs too, but then so does the page's own.
    if (end === "hung") return (await endOf(ping())) === "answered" ? ifHung : "untested";
  }
  return "pass";
}

async function endOf(request: Promise<void>): Promise<End> {
  try {
    await request;
    return "answered";
  } catch (error) {
    return error instanceof DOMException ? "hung" : "failed";
  }
}
