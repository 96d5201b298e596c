// Reads what a User-Agent claims. The server reads it too, and both are tested on one file of cases.

export type Engine = "Chromium" | "Firefox" | "WebKit";
export type System = "Windows" | "macOS" | "iOS" | "Android" | "ChromeOS" | "Linux" | "BSD";

export interface Agent {
  engine?: Engine;
  /** The major version of Chromium or Firefox. */
  version?: string;
  system?: System;
  mobile: boolean;
}

/** The first that matches counts. They match whole words, so a phone called "Darwin" does not run Windows. */
const systems: [System, RegExp][] = [
  ["Android", /\bAndroid\b/],
  ["iOS", /\b(iPhone|iPad|iPod)\b/],
  ["Windows", /\bWindows NT\b/],
  ["ChromeOS", /\bCrOS\b/],
  ["macOS", /\bMacintosh\b/],
  ["BSD", /\b(Free|Open|Net)BSD\b/],
  ["Linux", /\bLinux\b/],
];

export function readAgent(text: string): Agent {
  const system = systems.find(([, pattern]) => pattern.test(text))?.[0];
  const agent = { system, mobile: /\bMobile\b/.test(text) };
  // Whatever its name, a browser on iOS is WebKit.
  if (system === "iOS") return /\bAppleWebKit\//.test(text) ? { ...agent, engine: "WebKit" } : agent;
  // The first Edge named Chrome, and had an engine of its own.
  if (/\bEdge\//.test(text)) return agent;
  const chromium = /\b(?:Headless)?Chrome\/(\d+)/.exec(text);
  if (chromium) return { ...agent, engine: "Chromium", version: chromium[1] };
  const firefox = /\bFirefox\/(\d+)/.exec(text);
  if (firefox) return { ...agent, engine: "Firefox", version: firefox[1] };
  return system === "macOS" && /\bAppleWebKit\//.test(text) ? { ...agent, engine: "WebKit" } : agent;
}

/** The system that navigator.platform or a platform hint names. */
export function readPlatform(text: string): System | undefined {
  const names: [System, RegExp][] = [
    ["Windows", /^(Windows|Win32|Win64)\b/],
    ["macOS", /^(macOS|MacIntel|MacPPC|Macintosh)\b/],
    ["iOS", /^(iOS|iPhone|iPad|iPod)\b/],
    ["Android", /^Android\b/],
    ["ChromeOS", /^(Chrome|Chromium) ?OS\b/],
    ["BSD", /^(Free|Open|Net)BSD\b/],
    ["Linux", /^Linux\b/],
  ];
  return names.find(([, pattern]) => pattern.test(text))?.[0];
}

/** Whether honest browsers give both names, as Android does with Linux, and an iPad in desktop mode with macOS. */
export function related(a: System, b: System): boolean {
  const families: System[][] = [["Windows"], ["macOS", "iOS"], ["Linux", "Android", "ChromeOS", "BSD"]];
  return families.some((family) => family.includes(a) && family.includes(b));
}
