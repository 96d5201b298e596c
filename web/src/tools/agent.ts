import UAParser from "ua-parser-js";

export interface Agent {
  browser?: string;
  engine?: string;
  system?: string;
  device?: string;
  processor?: string;
  bot?: { name: string; kind: string };
}

/** The first that fits. */
const bots: [kind: string, names: RegExp][] = [
  [
    "an AI company’s crawler or agent",
    /GPTBot|ChatGPT-User|OAI-SearchBot|Claude(?:Bot|-[a-z]+)|Perplexity(?:Bot|-User)|CCBot|Bytespider|Amazonbot|meta-externalagent/i,
  ],
  [
    "a search engine’s crawler",
    /Googlebot|Google-InspectionTool|GoogleOther|(?:AdsBot|Mediapartners)-Google|bingbot|Yandex[a-z]+(?=\/.*\+http|\/[\d.]+\))|Baiduspider|DuckDuckBot|Applebot|PetalBot|Slurp/i,
  ],
  [
    "a link preview",
    /facebookexternalhit|TelegramBot|Twitterbot|LinkedInBot|Slackbot|Discordbot|^WhatsApp|SkypeUriPreview/i,
  ],
  ["a monitor or scanner", /UptimeRobot|Pingdom|Chrome-Lighthouse|CensysInspect|Nmap|zgrab|masscan|sqlmap|Nikto/i],
  ["a browser that a program controls", /HeadlessChrome|PhantomJS|jsdom/i],
  [
    "a command-line tool or a library",
    /^(?:curl|Wget|HTTPie|python-[a-z]+|Python|Go-http-client|Java(?:-http-client)?|okhttp|axios|node(?:-fetch)?|undici|Ruby|libwww-perl|Apache-HttpClient|PostmanRuntime|Scrapy)\b|(?:Windows)?PowerShell/i,
  ],
  // Cubot makes phones.
  ["a bot, by its own account", /\b(?!cubot)[a-z0-9_-]*(?:bot|crawler|spider|scraper)\b/i],
];

/** No real one comes near this, and the patterns stay quick. */
const longest = 1000;

/** Since iOS 26, Safari always claims iOS 18.6 or so. Its own version is still that of the system. */
function systemVersion(agent: string, name: string | undefined, claimed: string | undefined): string | undefined {
  const firstFrozen = 26;
  const safari = /\bVersion\/(\d+[\d.]*)/.exec(agent)?.[1];
  return name === "iOS" && safari && Number.parseInt(safari, 10) >= firstFrozen ? safari : claimed;
}

export function parseAgent(pasted: string): Agent {
  const text = pasted
    .slice(0, longest)
    .trim()
    .replace(/^user-agent:\s*/i, "")
    .replace(/^(["'])(.*)\1$/, "$2");
  const join = (...parts: (string | undefined)[]): string | undefined => parts.filter(Boolean).join(" ") || undefined;
  // Given nothing, the library would read this browser's own.
  const { browser, engine, os, device, cpu } = new UAParser(text || "-").getResult();
  const [bot] = bots.flatMap(([kind, names]) => names.exec(text)?.map((name) => ({ name, kind })) ?? []);
  return {
    browser: join(browser.name, browser.version),
    engine: join(engine.name, engine.version),
    system: join(os.name, systemVersion(text, os.name, os.version)),
    // Chrome on Android calls every model "K".
    device: join(device.vendor, device.model === "K" ? undefined : device.model, device.type && `(${device.type})`),
    processor: cpu.architecture,
    bot,
  };
}
