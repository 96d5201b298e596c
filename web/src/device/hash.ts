// Turns what a surface gives into the bytes that are hashed, and hashes them.
import { sha256 as digest } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

/** JSON without white space, in UTF-8. Object keys are sorted at every depth; arrays keep their order. */
export function canonical(value: unknown): Uint8Array<ArrayBuffer> {
  const sorted = (_: string, item: unknown): unknown =>
    item && typeof item === "object" && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item;
  return new TextEncoder().encode(JSON.stringify(value, sorted));
}

/** Six decimal places, as text so that trailing zeroes stay. Zero has no sign. */
export function fixed(value: number): string {
  return value.toFixed(6).replace(/^-(?=0\.0+$)/, "");
}

export function littleEndian(samples: Float32Array): Uint8Array<ArrayBuffer> {
  const view = new DataView(new ArrayBuffer(samples.length * 4));
  for (const [i, sample] of samples.entries()) view.setFloat32(i * 4, sample, true);
  return new Uint8Array(view.buffer);
}

/** In hexadecimal. It uses a library, since browsers keep crypto.subtle from pages on plain HTTP. */
export function sha256(bytes: Uint8Array): string {
  return bytesToHex(digest(bytes));
}
