// The signs by which sites tell a bot. People show some of them too, and those are only information.
import type { Finding } from "../api/types.gen";
import type { Natives } from "../device/natives";
import type { Traits } from "../device/traits";
import { rule } from "./device-finding";

export function judgeWebdriver({ webdriver }: Traits): Finding {
  const finding = rule("device.webdriver", "Automation can hide this flag.", { "navigator.webdriver": webdriver });
  if (webdriver === undefined) return finding("unknown", "Your browser does not say whether it is automated.");
  return webdriver
    ? finding("warning", "Your browser says that a program controls it. Many sites treat that as a bot.")
    : finding("consistent", "Your browser does not say that a program controls it.");
}

export function judgeHeadless(agents: { header: string; page?: string; worker?: string }): Finding {
  const { header, page, worker } = agents;
  const finding = rule("device.headless", "Only Chromium says so, and automation can change its User-Agent.", {
    "User-Agent header": header,
    "navigator.userAgent": page,
    "Worker’s User-Agent": worker,
  });
  if ([header, page, worker].some((agent) => agent?.includes("HeadlessChrome"))) {
    return finding(
      "warning",
      "Your browser calls itself HeadlessChrome: it has no window. Many sites treat that as a bot.",
    );
  }
  if (!page) return finding("unknown", "The page has no User-Agent to show whether your browser has a window.");
  return finding("consistent", "Your browser does not say that it runs without a window.");
}

const softwareRenderer =
  /SwiftShader|llvmpipe|softpipe|lavapipe|Microsoft Basic Render|Software (Renderer|Rasterizer)/i;

export function judgeRenderer(renderer: string | undefined): Finding {
  const finding = rule("device.renderer", "Some browsers give a general name in place of the real one.", {
    "WebGL renderer": renderer,
  });
  if (!renderer) return finding("unknown", "Your browser does not say what draws its graphics.");
  if (!softwareRenderer.test(renderer)) return finding("consistent", "Your browser names no software renderer.");
  return finding(
    "informational",
    "Your browser draws without a graphics chip, as in a virtual machine or over a remote desktop. Many bots do too.",
  );
}

export function judgeNatives(natives: Natives | undefined): Finding {
  const finding = rule("device.natives", "Only some functions are examined, and a careful replacement is not seen.", {
    "Functions examined": natives?.examined,
    Replaced: natives && (natives.replaced.join(", ") || "None"),
  });
  if (!natives?.examined) return finding("unknown", "Your browser’s built-in functions could not be examined.");
  if (natives.replaced.length === 0) return finding("consistent", "No built-in function was seen to be replaced.");
  return finding(
    "informational",
    `Something replaced ${natives.replaced.length} of your browser’s built-in functions, as privacy extensions do. Sites can tell.`,
  );
}
