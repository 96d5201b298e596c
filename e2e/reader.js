// Reads what a page shows. Each function is sent to the browser as text, so it can use nothing else of this file.

export const isDone = () => document.querySelector('.article, .directory, [data-state="done"]') !== null;

/** Runs in the page, before its own script. The browser's remarks about the network are not of interest. */
export function watch() {
  window.downloads = [];
  const createObjectURL = URL.createObjectURL;
  URL.createObjectURL = (blob) => {
    window.downloads.push(blob);
    return createObjectURL(blob);
  };
  window.problems = [];
  addEventListener("error", (event) => window.problems.push(`script error: ${event.message}`));
  addEventListener("unhandledrejection", (event) => window.problems.push(`unhandled rejection: ${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => window.problems.push(`policy violation: ${event.blockedURI}`));
}

/** Runs in the page. */
export async function read() {
  const base64 = async (blob) =>
    btoa(Array.from(new Uint8Array(await blob.arrayBuffer()), (b) => String.fromCharCode(b)).join(""));
  const text = (element) => element?.textContent.trim() ?? "";
  const section = (element) => {
    const facts = {};
    for (const row of element.querySelectorAll(".facts > div")) {
      const parts = row.querySelectorAll("dd code, dd .line");
      const label = text(row.querySelector("dt"));
      facts[label] = [...(facts[label] ?? []), ...[...(parts.length ? parts : row.querySelectorAll("dd"))].map(text)];
    }
    const findings = [...element.querySelectorAll("[data-rule]")].map(
      (li) => `${li.dataset.rule} ${li.dataset.status}`,
    );
    return { tone: element.dataset.tone, text: text(element), facts, findings };
  };
  return {
    // biome-ignore lint/performance/useDomNodeTextContent: only what is visible counts
    text: document.body.innerText,
    title: document.title,
    location: location.href,
    data: text(document.querySelector("#page-data")),
    step: text(document.querySelector('[aria-current="step"]')),
    problems: window.problems ?? [],
    stored: localStorage.getItem("dyetrace.baseline") ?? "",
    downloads: await Promise.all((window.downloads ?? []).map(base64)),
    mistakes: [...document.querySelectorAll(".error:not(:empty)")].map((e) => `${e.id}: ${text(e)}`),
    addresses: [...document.querySelectorAll(".address")].map(text),
    sections: Object.fromEntries([...document.querySelectorAll("section[data-tone]")].map((s) => [s.id, section(s)])),
    foreignElements: [...document.querySelectorAll("#app :is(img, script, iframe, marquee)")].map((e) => e.outerHTML),
  };
}
