// Finds which of the functions that reveal a device are no longer the browser's own.

export interface Natives {
  /** How many of the watched functions this browser has. */
  examined: number;
  /** Such as "navigator.platform". */
  replaced: string[];
}

/** Functions and getters, under the path that leads from the global object to their owner. */
const watched: Record<string, string[]> = {
  navigator: ["userAgent", "platform", "vendor", "languages", "hardwareConcurrency", "deviceMemory", "webdriver"],
  screen: ["width", "height", "colorDepth"],
  "Function.prototype": ["toString"],
  "Date.prototype": ["getTimezoneOffset"],
  "Intl.DateTimeFormat.prototype": ["resolvedOptions"],
  "HTMLCanvasElement.prototype": ["getContext", "toDataURL", "toBlob"],
  "CanvasRenderingContext2D.prototype": ["getImageData", "measureText"],
  "WebGLRenderingContext.prototype": ["getParameter", "readPixels"],
  "WebGL2RenderingContext.prototype": ["getParameter", "readPixels"],
  "AudioBuffer.prototype": ["getChannelData"],
  "Element.prototype": ["getClientRects", "getBoundingClientRect"],
};

/** A proxy or a bound function also prints as native code, but without the name. */
const nativeSource = /^function (?:get )?(\w+)\(\) \{\s*\[native code\]\s*\}$/;

function ownerAt(root: object, path: string): object | undefined {
  return path.split(".").reduce<object | undefined>((owner, key) => owner && Reflect.get(owner, key), root);
}

/** The property that a script would reach, wherever in the chain of prototypes it is. No getter is called. */
function findProperty(owner: object | null | undefined, name: string): PropertyDescriptor | undefined {
  if (!owner) return undefined;
  return Object.getOwnPropertyDescriptor(owner, name) ?? findProperty(Object.getPrototypeOf(owner), name);
}

function stateOf(root: object, path: string, name: string): "native" | "replaced" | "absent" {
  try {
    const property = findProperty(ownerAt(root, path), name);
    if (!property) return "absent";
    const source = Function.prototype.toString.call(property.get ?? property.value);
    return nativeSource.exec(source)?.[1] === name ? "native" : "replaced";
  } catch {
    return "replaced"; // by a plain value, or by something that throws
  }
}

export function readNatives(root: object = globalThis): Natives {
  const present = Object.entries(watched)
    .flatMap(([path, names]) => names.map((name) => ({ name: `${path}.${name}`, state: stateOf(root, path, name) })))
    .filter(({ state }) => state !== "absent");
  return {
    examined: present.length,
    replaced: present.filter(({ state }) => state === "replaced").map(({ name }) => name),
  };
}
