import type { VNode } from "preact";
import { surfaceBits, traitBits } from "../device/entropy";
import { detectedLabel } from "../device/layout";
import { type Device, surfaceNames } from "../device/measure";
import type { Surface, SurfaceStatus } from "../device/surface";
import type { Traits } from "../device/traits";
import { type About, Card, Notice } from "./card";
import { type CardTone, copyFact, count, type Fact, Facts, Icon, list, yesNo } from "./parts";
import "../style/device.css";

const aboutSurfaces: About = {
  id: "surfaces",
  title: "Browser fingerprint",
  measured: "How your browser draws, lays out text and computes sound. Each is read twice, and stays on this device.",
  means:
    "A stable result can help a site recognise your browser, with or without a VPN. Unstable and restricted results often come from a privacy setting or an extension.",
  cannot: "Whether a result will be the same tomorrow or on another site, or how many people share it.",
};

const aboutTraits: About = {
  id: "traits",
  title: "Screen, language and fonts",
  measured: "What your browser tells any page that asks. This page reads it on your device, and sends none of it.",
  means:
    "Each bit halves the crowd that you could be mistaken for. The bits are rough estimates for each kind of value; they overlap, so do not add them up.",
  cannot: "How rare your own values are. That takes a record of other visitors, and we keep none.",
};

const statuses: Record<SurfaceStatus, [label: string, tone: CardTone]> = {
  stable: ["Stable", "measured"],
  unstable: ["Unstable", "warning"],
  restricted: ["Restricted", "informational"],
  unavailable: ["Unavailable", "unavailable"],
};

const notExposed = "Not exposed";

interface Props {
  device: Device | undefined;
  running: boolean;
}

export function DeviceCards(props: Props): VNode {
  return (
    <>
      <SurfacesCard {...props} />
      <TraitsCard {...props} />
    </>
  );
}

function toneOf(running: boolean, measured: boolean): CardTone {
  if (running) return "running";
  return measured ? "measured" : "unavailable";
}

function Bits({ bits }: { bits: number | undefined }): VNode | null {
  return bits === undefined ? null : <span class="bits"> roughly {count(bits, "bit")}</span>;
}

function SurfacesCard({ device, running }: Props): VNode {
  const surfaces = device?.surfaces ?? [];
  const hashed = surfaces.filter(({ hash }) => hash);
  const rows = surfaceNames.map((name): Fact => {
    const surface = surfaces.find((other) => other.name === name);
    if (surface) return [name, <SurfaceResult surface={surface} />];
    return [name, running ? "Measuring…" : "Not measured"];
  });
  const details = hashed.length > 0 && hashed.map((surface) => <SurfaceDetails surface={surface} />);
  return (
    <Card about={aboutSurfaces} tone={toneOf(running, hashed.length > 0)} details={details}>
      <Facts rows={rows} />
    </Card>
  );
}

function SurfaceResult({ surface }: { surface: Surface }): VNode {
  const [label, tone] = statuses[surface.status];
  return (
    <>
      <span class="reading">
        <span class="surface-status">
          <Icon tone={tone} />
          {label}
        </span>
        <Bits bits={surfaceBits(surface)} />
      </span>
      {surface.reason && <p class="aside reason"> {surface.reason}</p>}
    </>
  );
}

function SurfaceDetails({ surface: { name, hash, second_hash: second, details } }: { surface: Surface }): VNode {
  return (
    <>
      <h4>{name}</h4>
      <Facts
        rows={[
          ...(hash ? [copyFact(`${name} hash`, hash)] : []),
          ...(second ? [copyFact(`Second ${name} hash`, second)] : []),
          ...details.map(({ label, value }): Fact => [label, value]),
        ]}
      />
    </>
  );
}

function estimated(label: string, value: string | undefined, bits: number | undefined): Fact {
  if (!value) return [label, notExposed];
  return [
    label,
    <span class="reading">
      <span>{value}</span>
      <Bits bits={bits} />
    </span>,
  ];
}

function traitValues(traits: Traits): Record<keyof typeof traitBits, string | undefined> {
  const screen = [
    traits.screen,
    traits.pixel_ratio && `scale ${Number(traits.pixel_ratio.toFixed(3))}`,
    traits.colour_depth && `${traits.colour_depth}-bit colour`,
  ];
  const preferences = [
    traits.dark !== undefined && (traits.dark ? "Dark theme" : "Light theme"),
    traits.reduced_motion && "reduced motion",
    traits.do_not_track && "Do Not Track",
    traits.global_privacy_control && "Global Privacy Control",
  ];
  return {
    "Time zone": traits.time_zone,
    Languages: traits.languages?.join(", "),
    Screen: screen.filter(Boolean).join(", "),
    Window: traits.window,
    Platform: traits.platform,
    "Processor cores": traits.cores?.toString(),
    Memory: traits.memory_gb === undefined ? undefined : `About ${traits.memory_gb} GB`,
    "Touch points": traits.touch_points?.toString(),
    Preferences: preferences.filter(Boolean).join(", "),
    "User-Agent": traits.user_agent,
  };
}

function TraitsCard({ device, running }: Props): VNode {
  if (!device) {
    return (
      <Card about={aboutTraits} tone={toneOf(running, false)}>
        <Notice>{!running && "The browser was not measured."}</Notice>
      </Card>
    );
  }
  const { traits, surfaces } = device;
  const rows = Object.entries(traitValues(traits)).map(([label, value]) =>
    estimated(label, value, traitBits[label as keyof typeof traitBits]),
  );
  const fonts = surfaces.find(({ name }) => name === "Fonts");
  if (fonts) {
    const detected = fonts.details.find(({ label }) => label === detectedLabel);
    rows.push(estimated("Fonts", detected?.value, surfaceBits(fonts)));
  }
  const answer = (flag: boolean | undefined): string => (flag === undefined ? notExposed : yesNo(flag));
  const brands = traits.agent_data?.brands.map(({ brand, version }) => `${brand} ${version}`);
  const details = (
    <Facts
      rows={[
        ["Brands", brands ? list(brands) : notExposed],
        ["Vendor", traits.vendor || notExposed],
        ["Mouse or trackpad", answer(traits.mouse)],
        ["Cookies allowed", answer(traits.cookies)],
        ["Automated", answer(traits.webdriver)],
      ]}
    />
  );
  return (
    <Card about={aboutTraits} tone={toneOf(running, true)} details={details}>
      <Facts rows={rows} />
    </Card>
  );
}
