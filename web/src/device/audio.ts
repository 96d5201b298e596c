import { littleEndian } from "./hash";
import { type Reading, Unavailable } from "./surface";

const sampleRate = 44_100;
const [firstFrame, frames] = [1024, 8192];

/** Writes samples and reads them back. A browser that scales or shifts what pages read fails this. */
function checkKnownSamples(context: BaseAudioContext): string | undefined {
  const known = Float32Array.from({ length: frames }, (_, i) => ((i % 64) + 1) / 128);
  const buffer = context.createBuffer(1, frames, sampleRate);
  buffer.copyToChannel(known, 0);
  const read = buffer.getChannelData(0);
  const wrong = known.filter((sample, i) => sample !== read[i]).length;
  return wrong > 0 ? `${wrong} of ${frames} samples of known value came back changed.` : undefined;
}

/** Renders into memory: nothing is played and no permission is asked for. */
export async function readAudio(): Promise<Reading> {
  if (typeof OfflineAudioContext === "undefined") throw new Unavailable("The browser does not offer Web Audio.");
  const context = new OfflineAudioContext(1, firstFrame + frames, sampleRate);
  const altered = checkKnownSamples(context);
  const oscillator = new OscillatorNode(context, { type: "triangle", frequency: 997 });
  const settings = { threshold: -42, knee: 28, ratio: 11, attack: 0.002, release: 0.2 };
  oscillator.connect(new DynamicsCompressorNode(context, settings)).connect(context.destination);
  oscillator.start(0);
  const samples = (await context.startRendering()).getChannelData(0).subarray(firstFrame, firstFrame + frames);
  const sum = samples.reduce((total, sample) => total + Math.abs(sample), 0);
  return {
    input: littleEndian(samples),
    altered: altered ?? (sum === 0 ? "The tone came back as silence." : undefined),
    details: [{ label: "Sum of magnitudes", value: sum.toFixed(6) }],
  };
}
