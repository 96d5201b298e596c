// Tells the page what the browser says inside a worker, which most disguises do not reach.
// The policy that this file is served with allows no request.
import { readTraits } from "./traits";
import type { WorkerTraits } from "./worker";

/** Some browsers, such as WebKitGTK, have no WebGL in a worker. */
function readRenderer(): string | undefined {
  try {
    const canvas = new OffscreenCanvas(1, 1);
    const gl = canvas.getContext("webgl2") ?? canvas.getContext("webgl");
    if (!gl) return undefined;
    const unmasked = gl.getExtension("WEBGL_debug_renderer_info");
    const name: unknown = gl.getParameter(unmasked?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
    gl.getExtension("WEBGL_lose_context")?.loseContext();
    return typeof name === "string" ? name : undefined;
  } catch {
    return undefined;
  }
}

const { user_agent, platform, languages, time_zone, cores } = readTraits();
postMessage({ user_agent, platform, languages, time_zone, cores, renderer: readRenderer() } satisfies WorkerTraits);
