// Measures the browser. This folder's one request loads its worker, and what it finds stays on the device.
import { readAudio } from "./audio";
import { readCanvas, readTextMetrics } from "./canvas";
import { readClientRects, readFonts } from "./layout";
import { type Natives, readNatives } from "./natives";
import { measureSurface, type Reader, type Surface, type SurfaceName } from "./surface";
import { readTraits, type Traits } from "./traits";
import { readWebGL } from "./webgl";
import { readWebGPU } from "./webgpu";
import { askWorker, type WorkerTraits } from "./worker";

export interface Device {
  schema: 1;
  /** The one instant at which time zones are compared. */
  measured_at: string;
  traits: Traits;
  natives: Natives;
  /** Missing until the end, and where no worker answered. */
  worker?: WorkerTraits;
  /** Those measured so far, in the order of surfaceNames. */
  surfaces: Surface[];
}

const readers: Record<SurfaceName, Reader> = {
  Canvas: readCanvas,
  WebGL: readWebGL,
  WebGPU: readWebGPU,
  Audio: readAudio,
  Fonts: readFonts,
  ClientRects: readClientRects,
  TextMetrics: readTextMetrics,
};

export const surfaceNames = Object.keys(readers) as SurfaceName[];

/** These wait for the browser. They go last, so that the others' work does not use up their time, and together. */
const waiting: SurfaceName[] = ["WebGPU", "Audio"];

/** Enough to load a small script over Tor. No verdict on leaks waits for it. */
const workerPatienceMs = 5000;

/** Never rejects. Progress is reported after each surface. */
export async function measureDevice(progress: (device: Device) => void): Promise<Device> {
  const collectWorker = askWorker();
  let device: Device = {
    schema: 1,
    measured_at: new Date().toISOString(),
    traits: readTraits(),
    natives: readNatives(),
    surfaces: [],
  };
  const measure = async (name: SurfaceName): Promise<void> => {
    const surface = await measureSurface(name, readers[name]);
    const surfaces = [...device.surfaces, surface];
    surfaces.sort((a, b) => surfaceNames.indexOf(a.name) - surfaceNames.indexOf(b.name));
    device = { ...device, surfaces };
    try {
      progress(device);
    } catch (error) {
      reportError(error);
    }
  };
  for (const name of surfaceNames) if (!waiting.includes(name)) await measure(name);
  const [worker] = await Promise.all([collectWorker(workerPatienceMs), ...waiting.map(measure)]);
  return { ...device, worker };
}
