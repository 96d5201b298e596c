// What the browser simply tells a page that asks.

export interface Brand {
  brand: string;
  version: string;
}

/** The low-entropy part of navigator.userAgentData. */
export interface AgentData {
  brands: Brand[];
  mobile?: boolean;
  platform?: string;
}

/** A field is missing where the browser gave nothing usable. */
export interface Traits {
  user_agent?: string;
  agent_data?: AgentData;
  platform?: string;
  vendor?: string;
  webdriver?: boolean;
  time_zone?: string;
  languages?: string[];
  screen?: string;
  window?: string;
  pixel_ratio?: number;
  colour_depth?: number;
  cores?: number;
  memory_gb?: number;
  touch_points?: number;
  mouse?: boolean;
  dark?: boolean;
  reduced_motion?: boolean;
  cookies?: boolean;
  do_not_track?: boolean;
  global_privacy_control?: boolean;
}

/** Extensions replace these properties with anything, getters that throw included. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function text(read: () => unknown): string | undefined {
  const value = attempt(read);
  return typeof value === "string" ? value : undefined;
}

function number(read: () => unknown): number | undefined {
  const value = attempt(read);
  return typeof value === "number" && Number.isFinite(value) ? value : undefined;
}

function flag(read: () => unknown): boolean | undefined {
  const value = attempt(read);
  return typeof value === "boolean" ? value : undefined;
}

export function readTraits(): Traits {
  const extra = (): { userAgentData?: AgentData; deviceMemory?: number; globalPrivacyControl?: boolean } =>
    navigator as object;
  const media = (query: string): boolean | undefined => flag(() => matchMedia(query).matches);
  return {
    user_agent: text(() => navigator.userAgent),
    agent_data: attempt(() => {
      const data = extra().userAgentData;
      if (!data) return undefined;
      const brands = Array.from(data.brands, ({ brand, version }) => ({ brand: `${brand}`, version: `${version}` }));
      return { brands, mobile: flag(() => data.mobile), platform: text(() => data.platform) };
    }),
    platform: text(() => navigator.platform),
    vendor: text(() => navigator.vendor),
    webdriver: flag(() => navigator.webdriver),
    time_zone: text(() => new Intl.DateTimeFormat().resolvedOptions().timeZone),
    languages: attempt(() => Array.from(navigator.languages, String)),
    screen: text(() => `${screen.width} × ${screen.height}`),
    window: text(() => `${innerWidth} × ${innerHeight}`),
    pixel_ratio: number(() => devicePixelRatio),
    colour_depth: number(() => screen.colorDepth),
    cores: number(() => navigator.hardwareConcurrency),
    memory_gb: number(() => extra().deviceMemory),
    touch_points: number(() => navigator.maxTouchPoints),
    mouse: media("(hover: hover) and (pointer: fine)"),
    dark: media("(prefers-color-scheme: dark)"),
    reduced_motion: media("(prefers-reduced-motion: reduce)"),
    cookies: flag(() => navigator.cookieEnabled),
    do_not_track: flag(() => navigator.doNotTrack === "1"),
    global_privacy_control: flag(() => extra().globalPrivacyControl),
  };
}
