// What to do about a single finding, as one piece of text.
import type { State } from "../state";
import { areaOf, type Finding, isAboutPaths, isAlarm } from "./finding";
import { kindOf } from "./problems";
import { remedyFor } from "./remedies";

const byRule: Record<string, string> = {
  "device.time_zone":
    "With a VPN, choose a server in your own time zone. Without one, the location data or your clock’s zone is simply off.",
  "device.webdriver": "Open the page in a browser that no automation tool controls.",
  "device.headless": "Open the page in a browser with a window.",
  "device.stability":
    "Noise comes from a privacy setting or extension. It hinders tracking and is itself noticeable; turn it off only if sites refuse you.",
};

const contradiction =
  "Turn off whatever rewrites this value, such as an extension that makes your browser pose as another. A browser that contradicts itself stands out more than an honest one.";

/** What to do about something that makes the browser stand out, where there is something to do. */
export function fixForLooks(finding: Finding): string | undefined {
  if (!isAlarm(finding.status) || areaOf(finding) !== "device" || finding.rule.startsWith("intel.")) return undefined;
  return byRule[finding.rule] ?? contradiction;
}

export function fixFor(finding: Finding, state: State): string | undefined {
  if (!isAboutPaths(finding)) return fixForLooks(finding);
  const isNoteOnDNS = areaOf(finding) === "dns" && finding.status === "informational";
  if (!isAlarm(finding.status) && !isNoteOnDNS) return undefined;
  const { title, steps } = remedyFor(kindOf(finding, state), state.page.agent);
  return [`${title}.`, ...steps].join(" ").replaceAll("`", "");
}
