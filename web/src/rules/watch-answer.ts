// Puts the verdict on a watch into everyday words, with the first thing to do. It changes no status.
import { lastSeen, outages, type Track, type WatchRecord } from "../watch/record";
import { type Finding, isAlarm } from "./finding";
import { blindSpans, limitOfSite, untestedVersion } from "./watch-blind";
import { connectingMs } from "./watch-exits";
import { hasAddress, type Leak } from "./watch-leaks";
import { holds, sharesNetwork, sourceOf } from "./watch-remark";

export type Word = "Hidden" | "Address hidden" | "Exposed" | "Possibly exposed" | "Not tested";

export interface Answer {
  word: Word;
  /** It begins with the word. */
  headline: string;
  /** What to do, the first thing first. */
  advice: string[];
}

const advice = {
  killSwitch:
    "In your VPN app’s settings, turn on the kill switch. It blocks all traffic while the VPN is down. If it is on, " +
    "choose its strictest mode, often called “lockdown” or “always-on”. Then test again.",
  ipv6:
    "Your VPN misses IPv6, the newer kind of internet address. In the VPN app’s settings, turn on IPv6 support or " +
    "IPv6 leak protection. Then test again.",
  split:
    "In your VPN app’s settings, turn off split tunnelling, which lets some traffic go around the VPN, and turn on the " +
    "kill switch. Then test again.",
  webRTC:
    "Use a VPN app for the whole device, not a browser extension, and turn off its split tunnelling, which lets some " +
    "traffic go around the VPN. Then test again.",
  dns:
    "In your VPN app’s settings, turn on DNS leak protection. DNS is how your device looks up the names of sites. " +
    "Remove any DNS server that you set by hand. Then test again.",
  proxy: "Set your proxy to add no forwarding headers, which pass on your address, or use another proxy.",
  makeSure:
    "To learn for certain whether that was your own network, let this page remember your network, and test again.",
  connect:
    "Connect your VPN, and test again. If it says that it is connected, restart it and turn off split tunnelling, " +
    "which lets some apps go around the VPN.",
  provoke: "While this test runs, turn Wi-Fi off and on, or force-quit the VPN app. Then wait until the VPN is back.",
  wait: "Keep the test running until the VPN is back, and reconnect it if need be. Some VPNs leak just as they reconnect.",
  stayInView: "Test again, and keep this page on the screen. A phone stops a page that is out of sight.",
  again: "Test again. If the same part gets no answer, try another browser or another test site.",
  elsewhere:
    "Repeat this on a site that can test both IPv4 and IPv6, or run “dyetrace audit” on this computer. Testing again " +
    "here will not help.",
  checkAddress: "Check that the address is the one that your VPN app shows. If it is, your kill switch seems to work.",
  checkLookups:
    "If you or your VPN chose the company that looks up site names for you, nothing. Otherwise turn on DNS leak " +
    "protection in your VPN app’s settings, and test again.",
  testDNS:
    "Your site look-ups (DNS) may still go around the VPN. To learn that, repeat this on a site that can test them.",
  allowWebRTC:
    "Test again in a browser that allows video calls (WebRTC), or on a site that can test site look-ups (DNS).",
  nothing: "Nothing. To be surer, also try a switch between Wi-Fi and mobile data.",
  beSurer:
    "Nothing, if that address is your VPN’s. To be certain, let this page remember your network, and test again.",
};

/** What the rules made of a record. The exits are its public addresses, in the order of first sight. */
export interface Judged {
  record: WatchRecord;
  findings: Finding[];
  exits: Track[];
  leaks: Leak[];
  hasBaseline: boolean;
  /** When a VPN first showed. Connecting it cuts the connection too, and that tries no kill switch. */
  vpnFrom: number;
}

function answer(word: Word, rest: string, ...steps: string[]): Answer {
  return { word, headline: `${word}${rest}`, advice: [...new Set(steps)] };
}

export function answerTo(judged: Judged): Answer {
  const { record, findings, exits } = judged;
  if (findings.some(({ status }) => isAlarm(status))) return answerToAlarms(judged);
  if (exits.length === 0) return answer("Not tested", ": no public address was seen", advice.again);
  if (holds(findings, "watch.no_vpn")) return answer("Possibly exposed", ": no VPN seems to hide you", advice.connect);
  const [blind] = blindSpans(record);
  if (blind) return answer("Not tested", ` in full: ${blind.reason}`, blind.isPause ? advice.stayInView : advice.again);
  return answerToCalm(judged);
}

function answerToAlarms({ findings, leaks, hasBaseline }: Judged): Answer {
  const certain = leaks.filter(({ isCertain }) => isCertain);
  const steps = [...certain, ...leaks].map(remedyFor);
  const isPassedOn = holds(findings, "headers.baseline");
  if (isPassedOn) steps.push(advice.proxy);
  if (findings.some(({ status }) => status === "leak")) {
    if (isPassedOn || certain.some(hasAddress)) return answer("Exposed", ": your own address showed", ...steps);
    return answer("Exposed", ": your site look-ups went around the VPN", ...steps);
  }
  if (holds(findings, "watch.unprotected")) return answer("Exposed", ": sites see your own address", advice.connect);
  if (!hasBaseline) steps.push(advice.makeSure);
  if (isPassedOn || leaks.some(hasAddress)) return answer("Possibly exposed", ": a second address showed", ...steps);
  return answer("Possibly exposed", ": your site look-ups may go around the VPN", ...steps);
}

function remedyFor({ isBesideVPN, showings }: Leak): string {
  if (!isBesideVPN) return advice.killSwitch;
  const addresses = showings.filter(({ kind }) => kind === "address");
  if (addresses.length === 0) return advice.dns;
  if (addresses.every(({ lane }) => lane === "webrtc")) return advice.webRTC;
  return addresses.every(({ source }) => source.version === 6) ? advice.ipv6 : advice.split;
}

/** "Hidden" takes a VPN that was cut and came back, and an answer from every kind of probe that the browser allows. */
function answerToCalm(judged: Judged): Answer {
  const { record, exits, vpnFrom, hasBaseline } = judged;
  const web = exits.filter(({ lane }) => lane === "https");
  const disguised = exits.filter(({ name }) => record.disguises.includes(name));
  const lastCut = outages(record)
    .filter(([from]) => from >= vpnFrom)
    .at(-1);
  if (!lastCut) return answer("Not tested", " yet: no drop of your VPN was seen", advice.provoke);
  if (!web.some((exit) => lastSeen(exit) >= lastCut[1])) {
    return answer("Not tested", " yet: your connection has not come back", advice.wait);
  }
  const limit = limitOfSite(record);
  if (limit) return answer("Not tested", ` in full: this site ${limit}`, advice.elsewhere);
  const gap = gapIn(judged);
  if (gap) return answer("Not tested", ` in full: ${gap}`, advice.again);
  // A browser stops trying a host that stays silent, and such a site has no spare hosts. Only WebRTC goes on all the while.
  if (record.lacksDNS && record.webRTC === "restricted") {
    return answer("Not tested", " in full: this site needs the browser’s video-call feature", advice.allowWebRTC);
  }
  const counted = exits.filter((exit) => lastSeen(exit) >= Math.min(vpnFrom + connectingMs, lastCut[0]));
  const knownVPN = disguised.filter(({ name }) => hasBaseline || !record.dataCentres.includes(name));
  if (!counted.every((exit) => sharesNetwork(sourceOf(exit), knownVPN))) {
    return answer("Not tested", " in full: your address is not known to be a VPN’s", advice.checkAddress);
  }
  // A visitor's own network may be listed as a host's too. Only a baseline tells a move to it from one to another server.
  if (!hasBaseline && changesOperator(counted)) {
    return answer("Not tested", " in full: your address moved to another network", advice.checkAddress);
  }
  if (record.lacksDNS) {
    return answer("Address hidden", " when the connection was cut; site look-ups were not tested", advice.testDNS);
  }
  if (doubtsLookups(judged, disguised)) {
    return answer("Not tested", " in full: check who looks up site names for you", advice.checkLookups);
  }
  return answer(
    "Hidden",
    ": your address did not show when the connection was cut",
    hasBaseline ? advice.nothing : advice.beSurer,
  );
}

function changesOperator(exits: Track[]): boolean {
  return exits.some((exit) => {
    const first = exits.find((other) => sourceOf(other).version === sourceOf(exit).version);
    return first !== undefined && !sharesNetwork(sourceOf(exit), [first]);
  });
}

/** The kind of probe that never showed anything, though nothing says that it could not. */
function gapIn({ record, exits }: Judged): string | undefined {
  const untested = untestedVersion(record, exits);
  if (untested) return `IPv${untested}, one of the two kinds of address, got no answer`;
  const hasLookups = record.tracks.some(({ lane }) => lane === "dns");
  if (!hasLookups && !record.lacksDNS) return "site look-ups got no answer";
  const isWebRTCTested = record.webRTC === "restricted" || exits.some(({ lane }) => lane === "webrtc");
  return isWebRTCTested ? undefined : "the browser’s video-call feature got no answer";
}

function doubtsLookups({ record, findings }: Judged, disguised: Track[]): boolean {
  if (holds(findings, "watch.unclear_resolver") || holds(findings, "dns.baseline")) return true;
  const isLate = ({ sources: [{ address }] }: Track): boolean =>
    findings.some(({ rule, subject }) => rule === "watch.resolver" && subject === address);
  return record.tracks.some(
    (track) => track.lane === "dns" && isLate(track) && !sharesNetwork(sourceOf(track), disguised),
  );
}
