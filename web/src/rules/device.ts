// The consistency rules whose inputs only the device knows. They read what was measured, and measure nothing.
import type { Agent, Connection, Endpoint, Finding } from "../api/types.gen";
import type { Device } from "../device/measure";
import type { Surface } from "../device/surface";
import type { Traits } from "../device/traits";
import { type Engine, readAgent, readPlatform, related } from "./device-agent";
import { judgeHeadless, judgeNatives, judgeRenderer, judgeWebdriver } from "./device-automation";
import { rule } from "./device-finding";
import { judgeWorker } from "./device-worker";
import { agents } from "./tables.gen";
import { isDisguise, judgeTimeZone } from "./timezone";

/** The User-Agent header, with what the server read in it. */
interface Sent extends Agent {
  header: string;
}

export function judgeDevice(input: {
  device: Device;
  connection: Connection;
  agent: Agent;
  web: Endpoint[];
}): Finding[] {
  const { device, connection, agent, web } = input;
  const { traits, worker } = device;
  const instant = new Date(device.measured_at);
  const renderer = rendererOf(device.surfaces);
  const sent = { ...agent, header: connection.http.user_agent };
  const addresses = [{ address: connection.ip.address, location: connection.location }, ...web];
  return [
    judgeTimeZone(traits.time_zone, instant, addresses),
    ...[judgeUserAgent, judgeEngine, judgeBrands, judgePlatform, judgeMobile].map((judge) => judge(sent, traits)),
    ...judgeStability(device.surfaces),
    judgeWorker({ ...traits, renderer }, worker, instant),
    judgeNatives(device.natives),
    judgeWebdriver(traits),
    judgeHeadless({ header: sent.header, page: traits.user_agent, worker: worker?.user_agent }),
    judgeRenderer(renderer),
  ];
}

/** The most exact name that the page's WebGL gave for what draws. */
function rendererOf(surfaces: Surface[]): string | undefined {
  const details = surfaces.find(({ name }) => name === "WebGL")?.details ?? [];
  return ["Unmasked renderer", "Renderer"]
    .map((wanted) => details.find(({ label }) => label === wanted)?.value)
    .find((value) => value && value !== "Not exposed");
}

const headerLabel = "User-Agent header";
const claimsOnly = "These are all the browser’s own claims. A disguise that changes every one of them is not seen.";

/** Some releases of Tor Browser, and of Firefox when it resists fingerprinting, claim Windows in the header alone. */
function resistsFingerprinting(sent: Sent, traits: Traits): boolean {
  const told = readAgent(traits.user_agent ?? "");
  const firefox = sent.engine === "Firefox" && told.engine === "Firefox" && !traits.vendor;
  return firefox && sent.system === "Windows" && isDisguise(traits.time_zone);
}

function judgeUserAgent(sent: Sent, traits: Traits): Finding {
  const script = traits.user_agent;
  const finding = rule("device.user_agent", claimsOnly, { [headerLabel]: sent.header, "navigator.userAgent": script });
  if (!sent.header || !script)
    return finding("unknown", "The User-Agent is missing from the request or from the page.");
  if (sent.header === script) return finding("consistent", "The server and the page were given the same User-Agent.");
  const told = readAgent(script);
  const sameSystem = sent.system && told.system ? related(sent.system, told.system) : sent.system === told.system;
  if (sent.engine && sent.engine === told.engine && sent.version === told.version && sameSystem) {
    return finding("compatible", "The server and the page were given the same browser, in different words.");
  }
  if (resistsFingerprinting(sent, traits)) {
    return finding("informational", "The server was given another User-Agent than the page, as Tor Browser does.");
  }
  return finding("mismatch", "The server was given one User-Agent, and the page another.");
}

/** The HTML standard allows navigator.vendor these three values, by engine. */
const vendors = new Map<string | undefined, Engine>([
  ["Google Inc.", "Chromium"],
  ["Apple Computer, Inc.", "WebKit"],
  ["", "Firefox"],
]);

function judgeEngine(sent: Sent, { vendor }: Traits): Finding {
  const finding = rule("device.engine", claimsOnly, { [headerLabel]: sent.header, "navigator.vendor": vendor });
  const [claimed, actual] = [sent.engine, vendors.get(vendor)];
  if (!claimed || !actual) return finding("unknown", "The browser’s engine could not be told from what it says.");
  if (claimed === actual) return finding("consistent", `The User-Agent and the page agree on the engine, ${actual}.`);
  if (actual === "Chromium" && /\b(CriOS|GSA)\//.test(sent.header)) {
    return finding("compatible", "Google’s browsers on iOS are WebKit, and may give Google as their vendor.");
  }
  return finding("mismatch", `The User-Agent claims ${claimed}, but the page runs in ${actual}.`);
}

const plainBrand = new RegExp(agents.plain_brand);
const edgeOrOpera = new RegExp(agents.edge_or_opera);

function judgeBrands(sent: Sent, { agent_data: data }: Traits): Finding {
  const brands = data?.brands ?? [];
  const finding = rule("device.brands", claimsOnly, {
    [headerLabel]: sent.header,
    "Names that pages are told": data && brands.map(({ brand, version }) => `${brand} ${version}`).join(", "),
  });
  const { engine, version } = sent;
  const chromium = brands.find(({ brand }) => brand === "Chromium")?.version.split(".")[0];
  if (data?.brands.length === 0) {
    return finding(
      "informational",
      "Your browser does not tell pages its name. That happens when it is set to pose as another browser.",
    );
  }
  if (!chromium)
    return finding(
      "unknown",
      "Your browser gives pages no second name to compare. Only browsers built on Chromium do.",
    );
  if (!engine)
    return finding("unknown", "The User-Agent names no known browser to compare with the name that pages are told.");
  if (engine !== "Chromium" || version !== chromium) {
    const claim = [engine, version].filter(Boolean).join(" ");
    return finding("mismatch", `The User-Agent claims ${claim}, but pages are told Chromium ${chromium}.`);
  }
  if (edgeOrOpera.test(sent.header) && brands.some(({ brand }) => brand === "Google Chrome")) {
    return finding("mismatch", "The User-Agent claims Edge or Opera, but pages are told Google Chrome.");
  }
  const own = brands.find(({ brand }) => !plainBrand.test(brand));
  return own
    ? finding(
        "compatible",
        `Your browser calls itself ${own.brand}, which is built on the Chromium that the User-Agent claims.`,
      )
    : finding("consistent", `Your browser tells the server and the page that it is Chromium ${chromium}.`);
}

function judgePlatform(sent: Sent, traits: Traits): Finding {
  const finding = rule("device.platform", claimsOnly, {
    [headerLabel]: sent.header,
    "navigator.platform": traits.platform,
    "Page’s platform hint": traits.agent_data?.platform,
    "Touch points": traits.touch_points,
  });
  const { system: claimed, engine } = sent;
  const told = [traits.platform, traits.agent_data?.platform].flatMap((name) => readPlatform(name ?? "") ?? []);
  if (!claimed || told.length === 0) return finding("unknown", "The User-Agent or the page names no known system.");
  const foreign = told.find((system) => !related(claimed, system));
  if (foreign) {
    return resistsFingerprinting(sent, traits)
      ? finding("informational", `The User-Agent claims ${claimed} on ${foreign}, as anti-fingerprinting modes do.`)
      : finding("mismatch", `The User-Agent claims ${claimed}, but the page’s platform is ${foreign}.`);
  }
  const other = told.find((system) => system !== claimed);
  if (other) return finding("compatible", `The User-Agent says ${claimed} and the page ${other}, which go together.`);
  if (claimed === "macOS" && engine === "WebKit" && (traits.touch_points ?? 0) > 1) {
    return finding("compatible", "A Mac with a touch screen: this is how an iPhone or iPad looks in desktop mode.");
  }
  return finding("consistent", `The User-Agent and the page agree on the system, ${claimed}.`);
}

function judgeMobile(sent: Sent, { agent_data: data, touch_points: touch, mouse }: Traits): Finding {
  // With its User-Agent overridden, Chromium empties the brands and says "not mobile" on any device.
  const hint = data?.brands.length ? data.mobile : undefined;
  const finding = rule("device.mobile", "Tablets, touch laptops and desktop modes blur the line between the two.", {
    [headerLabel]: sent.header,
    "Page’s mobile hint": hint,
    "Touch points": touch,
    "Mouse or trackpad": mouse,
  });
  const { system, mobile } = sent;
  const kind = (isMobile: boolean): string => (isMobile ? "a mobile device" : "not a mobile device");
  if (!system || (hint === undefined && touch === undefined)) {
    return finding("unknown", "Too little is known to say whether this is a mobile device.");
  }
  if (hint !== undefined && hint !== mobile) {
    return data?.platform === "Android" && related(system, "Android")
      ? finding("compatible", "The mobile markers differ, as they do on Android tablets and in desktop mode.")
      : finding("mismatch", `By its User-Agent this is ${kind(mobile)}; by the page’s hint it is ${kind(hint)}.`);
  }
  if (mobile && touch === 0) {
    // An iPad's apps also run on Macs.
    return mouse && !/\biPad\b/.test(sent.header)
      ? finding("mismatch", "The User-Agent claims a mobile device, but there is a mouse and no touch screen.")
      : finding("informational", "The User-Agent claims a mobile device, and the page sees no touch screen.");
  }
  if (!mobile && touch) {
    return finding("compatible", "A touch screen without a mobile User-Agent: a laptop, a tablet or desktop mode.");
  }
  return finding("consistent", `The User-Agent and the page agree that this is ${kind(mobile)}.`);
}

/** A finding for each surface that is unstable or restricted, one for the stable ones, and one for the rest. */
function judgeStability(surfaces: Surface[]): Finding[] {
  const limit = "Only this page load was seen. Noise does not show that you are private, nor that you are disguised.";
  const about = (compared: Record<string, string | undefined>) => rule("device.stability", limit, compared);
  const findings = surfaces.flatMap(({ name, status, reason, hash, second_hash: second }) => {
    if (status === "unstable") {
      const finding = about({ "First reading": hash, "Second reading": second });
      return finding("warning", `${name} changed between two readings. Something adds noise, and sites can tell.`);
    }
    if (status !== "restricted") return [];
    return about({ [name]: reason })("informational", `${name} is altered or withheld, as by a privacy setting.`);
  });
  for (const [kind, status, words] of [
    ["stable", "consistent", "gave the same result twice"],
    ["unavailable", "unknown", "could not be measured"],
  ] as const) {
    const group = surfaces.filter((surface) => surface.status === kind);
    if (group.length === 0) continue;
    const finding = about(Object.fromEntries(group.map(({ name, hash, reason }) => [name, hash ?? reason])));
    findings.push(finding(status, `${new Intl.ListFormat("en-GB").format(group.map(({ name }) => name))} ${words}.`));
  }
  return findings;
}
