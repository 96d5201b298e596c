// Opens pages in WebKitGTK, and prints what a visitor would see on each as JSON. It needs a display.
// Its one argument is a JSON list of the `webKitStep` struct in webkit_test.go. Puppeteer cannot drive WebKit, so this
// speaks the few WebDriver commands that it needs.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isDone, read, watch } from "./reader.js";

const steps = JSON.parse(process.argv[2]);
const port = 4444;
const timeout = 60_000;

async function command(method, path, body) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
  const { value } = await response.json();
  if (!response.ok) throw new Error(`${path}: ${value.error}: ${value.message}`);
  return value;
}

async function until(what, question) {
  for (const deadline = Date.now() + timeout; Date.now() < deadline; await sleep(100)) {
    if (await question().catch(() => false)) return;
  }
  throw new Error(`waited in vain for ${what}`);
}

async function take(session, step) {
  const evaluate = (code, ...args) =>
    command("POST", `${session}/execute/sync`, { script: `return (${code})(...arguments)`, args });
  if (step.open) {
    await command("POST", `${session}/url`, { url: step.open });
    // WebDriver cannot run a script before the page's own. So errors are noted only from the end of loading.
    await evaluate(watch);
  }
  if (step.script) await evaluate(`() => { ${step.script} }`);
  await until("the page to be done", () => evaluate(isDone));
  if (step.click) await evaluate((selector) => document.querySelector(selector).click(), step.click);
  if (step.waitFor) {
    await until(step.waitFor, () => evaluate((selector) => document.querySelector(selector) !== null, step.waitFor));
  }
  await until(step.waitForText, () => evaluate((text) => document.body.textContent.includes(text), step.waitForText));
  if (step.screenshot) writeFileSync(step.screenshot, await command("GET", `${session}/screenshot`), "base64");
  return evaluate(read);
}

// WebKit's own sandbox cannot start inside the tests' namespaces, which already seal it off.
const env = { ...process.env, WEBKIT_DISABLE_SANDBOX_THIS_IS_DANGEROUS: "1" };
const driver = spawn("WebKitWebDriver", [`--port=${port}`], { env, stdio: "ignore" });
try {
  await until("the driver", () => command("GET", "/status"));
  const alwaysMatch = {
    "webkitgtk:browserOptions": { args: ["--automation"] },
  };
  const { sessionId } = await command("POST", "/session", { capabilities: { alwaysMatch } });
  const session = `/session/${sessionId}`;
  try {
    const pages = [];
    for (const step of steps) pages.push(await take(session, step));
    console.log(JSON.stringify(pages));
  } finally {
    await command("DELETE", session);
  }
} finally {
  driver.kill();
}
