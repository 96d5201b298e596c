// A test that the browser itself forbids has shown nothing, and shows nothing to any other site either.
// That is a result. A test that was sent and got no answer is not.
import type { State } from "../state";
import type { Finding } from "./finding";
import { isPublic, sightings, webEndpoints } from "./sightings";

const limit =
  "It holds for this browser with its present settings. Other browsers and apps are not restricted by them.";

export function isWebRTCRestricted(state: State): boolean {
  const showedSomething = state.exposed.length > 0 || (sightings(state)?.stun.length ?? 0) > 0;
  return !showedSomething && (state.gathering === "restricted" || state.gathering === "unsupported");
}

/** Puts what is known of a restriction in the place of the findings that only say that nothing arrived. */
export function explainRestrictions(state: State, findings: Finding[]): Finding[] {
  const isQUICRestricted = state.quicRestricted && sightings(state)?.quic.length === 0;
  return findings.map((finding) => {
    if (finding.status !== "unknown") return finding;
    if (finding.rule === "webrtc.address" && isWebRTCRestricted(state)) return restricted("webrtc", "WebRTC");
    if (finding.rule === "quic.address" && isQUICRestricted) return restricted("quic", "QUIC");
    return finding;
  });
}

function restricted(area: string, name: string): Finding {
  const summary = `${name} is restricted in your browser, and showed nothing.`;
  return { rule: `${area}.restricted`, status: "consistent", summary, compared: [], limit };
}

const aboutSeveralAddresses = ["http.addresses", "http.families", "http.page"];

/** Tor changes its way out from one connection to the next, and only some of those have IPv6. */
export function explainTor(state: State, findings: Finding[]): Finding[] {
  const isTor = (address: string): boolean =>
    state.profiles.some((profile) => profile.address === address && profile.classification.verdict === "tor");
  const web = webEndpoints(state);
  if (!web.every((endpoint) => isPublic(endpoint) && isTor(endpoint.address))) return findings;
  return findings.map((finding) => {
    if (aboutSeveralAddresses.includes(finding.rule) && finding.status !== "consistent") {
      return {
        ...finding,
        status: "compatible",
        summary: "Your requests came from several addresses, all of them Tor’s.",
      };
    }
    // With WebRTC at work, the browser might reach the internet without Tor.
    if (finding.rule === "http.reach" && isWebRTCRestricted(state) && sightings(state)?.quic.length === 0) {
      return { ...finding, status: "informational", summary: "Tor carried only one of IPv4 and IPv6 this time." };
    }
    return finding;
  });
}
