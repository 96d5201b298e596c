// Rough guesses at how far each value tells browsers apart, in whole bits. They belong to the kind of value:
// there is no population here to say how rare one visitor's is.
import type { Surface, SurfaceName } from "./surface";

export const traitBits = {
  "User-Agent": 7,
  Platform: 2,
  Screen: 5,
  Window: 6,
  Languages: 4,
  "Time zone": 4,
  "Processor cores": 2,
  Memory: 1,
  "Touch points": 1,
  Preferences: 2,
} as const;

const bits: Record<SurfaceName, number> = {
  Canvas: 8,
  WebGL: 6,
  WebGPU: 4,
  Audio: 3,
  Fonts: 6,
  ClientRects: 5,
  TextMetrics: 5,
};

/** Only a stable surface has an estimate: the hash of any other may not be seen again. */
export function surfaceBits({ name, status }: Surface): number | undefined {
  return status === "stable" ? bits[name] : undefined;
}
