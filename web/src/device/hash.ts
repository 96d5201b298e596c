// Turns what a surface gives into the bytes that are hashed, and hashes them.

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

const primes: number[] = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime !== 0)) primes.push(n);

/** The first 32 bits of the fraction of a prime's root, in integers because Math.cbrt may differ between engines. */
function rootBits(prime: number, degree: bigint): number {
  let root = 0n;
  for (let bit = 1n << 36n; bit > 0n; bit >>= 1n) {
    if ((root | bit) ** degree <= BigInt(prime) << (32n * degree)) root |= bit;
  }
  return Number(BigInt.asIntN(32, root));
}

// FIPS 180-4, sections 4.2.2 and 5.3.3.
const roundConstants = primes.map((prime) => rootBits(prime, 3n));
const initialState = primes.slice(0, 8).map((prime) => rootBits(prime, 2n));

const rotate = (word: number, bits: number): number => (word >>> bits) | (word << (32 - bits));

/** SHA-256 (FIPS 180-4, section 6.2) in hexadecimal. Browsers keep crypto.subtle from pages on plain HTTP. */
export function sha256(bytes: Uint8Array): string {
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64);
  const message = new DataView(padded.buffer);
  padded.set(bytes);
  message.setUint8(bytes.length, 0x80);
  message.setBigUint64(padded.length - 8, BigInt(bytes.length) * 8n);

  const schedule = new Int32Array(64);
  const word = (t: number): number => schedule[t] ?? 0;
  let state = initialState;
  for (let block = 0; block < padded.length; block += 64) {
    let [a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0] = state;
    for (let t = 0; t < 64; t++) {
      if (t < 16) {
        schedule[t] = message.getInt32(block + t * 4);
      } else {
        const x = word(t - 15);
        const y = word(t - 2);
        const mixed = (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10));
        schedule[t] = word(t - 16) + word(t - 7) + mixed;
      }
      const choice = (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g));
      const majority = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      const sum = h + choice + (roundConstants[t] ?? 0) + word(t);
      h = g;
      g = f;
      f = e;
      e = (d + sum) | 0;
      d = c;
      c = b;
      b = a;
      a = (sum + majority) | 0;
    }
    const before = state;
    state = [a, b, c, d, e, f, g, h].map((value, i) => (value + (before[i] ?? 0)) | 0);
  }
  return state.map((value) => (value >>> 0).toString(16).padStart(8, "0")).join("");
}
