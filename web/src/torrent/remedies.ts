// The steps that end each leak of a torrent client. The live tests apply these settings to real clients.
import type { Agent } from "../api/types.gen";
import { type Finding, isAlarm } from "../rules/finding";
import { type Remedy, remedyFor } from "../rules/remedies";
import { addressesOf, findingsOf } from "./judge";
import type { TorrentState } from "./state";

/** A step for each client, under the word that its name begins with. */
type Steps = Record<"qBittorrent" | "Transmission" | "aria2", string>;

const binding: Steps = {
  qBittorrent:
    "In qBittorrent, open Tools › Options › Advanced, and set “Network interface” to your VPN’s. Its name is often like `wg0` or `tun0`, or has the VPN’s name in it. Then restart qBittorrent.",
  Transmission:
    "Quit Transmission. In its file `settings.json`, set `bind-address-ipv4` and `bind-address-ipv6` to the addresses that your VPN gave this device. Then start it again.",
  aria2: "Start aria2 with `--interface=NAME`, where NAME is your VPN’s interface, often like `wg0` or `tun0`.",
};

const declaring: Steps = {
  qBittorrent: "In qBittorrent, open Tools › Options › Advanced, and empty “IP address reported to trackers”.",
  Transmission:
    "Transmission 3 reports your IPv6 address by itself, so turn IPv6 off where it runs. In Transmission 4, set `announce-ip-enabled` to false in `settings.json`.",
  aria2: "Start aria2 without `--bt-external-ip`.",
};

/** The remedies that apply, with the first thing to do first. */
export function remediesOf(state: TorrentState, agent: Agent): Remedy[] {
  const sources = state.report?.torrent_sources ?? [];
  const alarms = findingsOf(state).filter(({ status }) => isAlarm(status));
  const isAlarming = ({ address }: { address: string }): boolean => alarms.some(({ subject }) => subject === address);
  const isAboutName = ({ rule }: Finding): boolean => rule === "torrent.name";
  const { seen, declared } = addressesOf(sources);
  const strays = seen.filter(isAlarming);
  const clients = sources.map(({ client }) => client);
  const remedies: Remedy[] = [];

  const onlyIPv6Strays =
    strays.length > 0 && seen.some(({ version }) => version === 4) && strays.every(({ version }) => version === 6);
  if (onlyIPv6Strays) {
    // The client may be on another machine than this browser, so the steps are those for any system.
    remedies.push(remedyFor("ipv6", { ...agent, system: "" }));
  }
  if (strays.length > 0) {
    const otherwise = "In your client’s settings, look for “network interface” or “bind”, and choose your VPN.";
    const isVPNSeen = strays.length < seen.length;
    const connect =
      "Make sure that the VPN is connected where the client runs, and that “split tunnelling” does not leave the client out.";
    remedies.push({
      title: "Tie your torrent client to your VPN",
      steps: [...(isVPNSeen ? [] : [connect]), ...stepsFor(clients, binding, otherwise)],
    });
  }
  if (declared.some(isAlarming) || alarms.some(isAboutName)) {
    const otherwise =
      "In your client’s settings, look for an address to “announce” or “report to trackers”, and empty it.";
    remedies.push({
      title: "Stop your client from reporting your address",
      steps: stepsFor(clients, declaring, otherwise),
    });
  }
  return remedies;
}

/** The steps for the clients that were seen. */
function stepsFor(clients: string[], steps: Steps, otherwise: string): string[] {
  const fitting = Object.entries(steps).filter(([name]) => clients.some((client) => client.startsWith(name)));
  return fitting.length > 0 ? fitting.map(([, step]) => step) : [otherwise];
}
