// Tells a device that will not send IPv6 or QUIC from a server or a router that turns it away.
// To Chromium, both are a session that fails at once.
import type { Agent, Plan } from "../api/types.gen";
import { hasWebTransport, openFromWorker, type QUICAttempt } from "./quic";
import { probeWebRTC } from "./webrtc";

/** Multicast groups that are reserved for documentation (RFC 6676). Nobody listens to them, and nobody may answer them with an error. */
const [nowhere4, nowhere6] = ["https://233.252.0.1/", "https://[ff0e::db8:0:1]/"];

/** Whether the browser makes no QUIC connection to any site, because it is turned off or because there is a proxy. */
export async function browserRefusesQUIC(plan: Plan, attempts: QUICAttempt[], agent: Agent): Promise<boolean> {
  if (!attempts.some(({ stayedOnTCP }) => stayedOnTCP)) return false;
  // Apple's browsers have HTTP/3 even where they lack WebTransport, and use it when they see fit.
  if (!hasWebTransport()) return agent.system !== "iOS" && agent.engine !== "WebKit";
  const ends = attempts.flatMap(({ byName, byAddress }) => [byName, byAddress ?? byName]);
  if (!ends.every((end) => end === "refused")) return false;
  return (await openFromWorker({ url: nowhere4, hashes: plan.webtransport_certificate_hashes })) === "refused";
}

/** To be asked once a session to the server's IPv6 address has been refused. */
export async function deviceRefusesIPv6({ paths, webtransport_certificate_hashes: hashes }: Plan): Promise<boolean> {
  const firewallRefuses = async (): Promise<boolean> => (await openFromWorker({ url: nowhere6, hashes })) === "refused";
  if (!(await hasOneRoute()) && !(await firewallRefuses())) return false;
  // A browser that has a proxy, or a policy against WebTransport, refuses every session. So one has to open.
  for (const url of paths.find((path) => path.version === 4)?.webtransport ?? []) {
    if ((await openFromWorker({ url, hashes })) === "opened") return true;
  }
  return false;
}

/** Chromium offers one host candidate for each IP version that has a route to the internet. This asks no server. */
async function hasOneRoute(): Promise<boolean> {
  let hosts = 0;
  const gathering = await probeWebRTC([], ({ type, protocol }) => {
    if (type === "host" && protocol === "udp") hosts++;
  });
  return gathering === "complete" && hosts === 1;
}
