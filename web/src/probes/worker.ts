interface TrustedTypes {
  createPolicy(
    name: string,
    rules: { createScriptURL(input: string): string },
  ): { createScriptURL(input: string): string };
}

/** Whatever it is given, it names one of the site's two workers. */
const pathOf = (name: string): string => (name === "device" ? "/assets/device.js" : "/assets/session.js");

const workerPolicy = (globalThis as { trustedTypes?: TrustedTypes }).trustedTypes?.createPolicy("session", {
  createScriptURL: pathOf,
});

/** Starts one of the site's workers. It throws where there are no workers, or a policy forbids them. */
export function startWorker(name: "session" | "device" = "session"): Worker {
  return new Worker(workerPolicy?.createScriptURL(name) ?? pathOf(name));
}
