// The steps that end each problem, for the visitor's own browser and system.
// The live tests take the settings and commands from these steps, apply them, and see the leak end.
import type { Agent } from "../api/types.gen";
import type { Kind } from "./problems";

/** The steps are alternatives, with the likeliest first. What has to be typed stands between backticks. */
export interface Remedy {
  title: string;
  steps: string[];
}

const splitTunnelling = "In your VPN’s app, turn off “split tunnelling”, which lets some traffic go around the VPN.";
const wholeDevice = "If your VPN is a browser extension or a proxy, use its app for the whole device instead.";

export function remedyFor(kind: Kind, agent: Agent): Remedy {
  switch (kind) {
    case "unprotected":
      return {
        title: "Connect your VPN",
        steps: [
          "Open your VPN’s app, connect, and wait until it says that it is connected.",
          "If it says so already, restart it, and turn off “split tunnelling”, which lets some apps go around the VPN.",
        ],
      };
    case "address":
      return {
        title: "Send everything through your VPN",
        steps: [
          splitTunnelling,
          "Turn on its “kill switch”, which blocks whatever does not go through the VPN.",
          wholeDevice,
        ],
      };
    case "ipv6":
      return {
        title: "Make your VPN carry or block IPv6",
        steps: [
          "In your VPN’s app, turn on “IPv6”, “IPv6 leak protection” or the “kill switch”. In a WireGuard file, add `::/0` to `AllowedIPs`.",
          turnOffIPv6(agent),
        ],
      };
    case "dns":
    case "subnet":
      return {
        title: "Let your VPN look up site names",
        steps: [
          "In your VPN’s app, turn on “DNS leak protection”, and turn off “custom DNS” and “split tunnelling”.",
          ...browserDNS(agent),
          "In your device’s network settings, remove any DNS server that you entered yourself.",
        ],
      };
    case "webrtc":
      return {
        title: "Stop WebRTC from going around your VPN",
        steps: [splitTunnelling, wholeDevice, ...restrictWebRTC(agent)],
      };
    case "quic":
      return { title: "Stop QUIC from going around your VPN", steps: [splitTunnelling, restrictQUIC(agent)] };
    case "headers":
      return {
        title: "Stop the note that holds your address",
        steps: [
          "Turn off browser extensions that edit request headers.",
          "If you use a proxy, set it to add no “X-Forwarded-For” header, or use another one.",
        ],
      };
  }
}

/** Browsers on phones have neither `about:config` nor the extensions of their desktop versions. */
function desktopEngine({ engine, system }: Agent): string | undefined {
  return system === "Android" || system === "iOS" ? undefined : engine;
}

function turnOffIPv6({ system }: Agent): string {
  switch (system) {
    case "Windows":
      return "Or turn IPv6 off: press Win+R, enter `ncpa.cpl`, right-click your connection, choose Properties, and untick “Internet Protocol Version 6”.";
    case "macOS":
      return "Or turn IPv6 off: in System Settings, open Wi-Fi › Details › TCP/IP, and set “Configure IPv6” to “Link-Local Only”.";
    case "Linux":
      return "Or turn IPv6 off until the next restart, in a terminal: `sudo sysctl net.ipv6.conf.all.disable_ipv6=1`";
    case "Android":
      return "Or open Settings › Network & internet › VPN, tap the gear, and turn on “Always-on VPN” and “Block connections without VPN”.";
    default:
      return "If it has no such setting, turn IPv6 off on your router, or use a VPN that carries IPv6.";
  }
}

function browserDNS(agent: Agent): string[] {
  if (desktopEngine(agent) === "Firefox") {
    return [
      "In Firefox’s Settings › Privacy & Security, set “DNS over HTTPS” to Off.",
      "If Firefox uses a proxy, search its Settings for “proxy”, and tick “Proxy DNS when using SOCKS v5”.",
    ];
  }
  if (agent.engine !== "Chromium") return [];
  return ["In your browser’s Settings › Privacy and security, find “Use secure DNS” and turn it off."];
}

/** It is empty for a browser that has no such setting. */
export function restrictWebRTC(agent: Agent): string[] {
  const price = "Calls in the browser may then stop working.";
  switch (desktopEngine(agent)) {
    case "Firefox":
      return [
        `Or type \`about:config\` into the address bar, search for \`media.peerconnection.enabled\`, and switch it to false. ${price}`,
      ];
    case "Chromium":
      return [
        `Or install Google’s extension “WebRTC Network Limiter”, and choose “Use my proxy server” in its options. In Brave, search Settings for “WebRTC” and choose “Disable non-proxied UDP”. ${price}`,
      ];
    default:
      return [];
  }
}

function restrictQUIC(agent: Agent): string {
  switch (desktopEngine(agent)) {
    case "Firefox":
      return "Or type `about:config` into the address bar, and switch both `network.http.http3.enable` and `network.webtransport.enabled` to false. One alone is not enough.";
    case "Chromium":
      return "If that does not help, use another VPN, or Firefox, where QUIC can be turned off. This browser’s own QUIC switch does not stop the leak.";
    default:
      return "If that does not help, use another VPN.";
  }
}
