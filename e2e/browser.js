// Opens one page in a real browser with a clean profile, and prints what a visitor would see there as JSON.
// Its one argument is a JSON object: the `launch` struct in browser_test.go.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import { isDone, read, watch } from "./reader.js";

const options = JSON.parse(process.argv[2]);
const chromium = options.browser === "chromium";
const timeout = 60_000;
/** What an iPhone 14 leaves for a page between Safari's bars. */
const phone = { width: 390, height: 664 };

/** Chromium would draw its address bar's pop-ups in advance and keep a spare process, though no test uses either. */
const unusedFeatures = ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"];

/** Firefox's panel of downloads takes the focus when it opens, which may be in the middle of the next click. */
const quietDownloads = { "browser.download.alwaysOpenPanel": false, "browser.download.panel.shown": true };

function ownArguments() {
  if (!chromium) return [];
  const args = [`--disable-features=${unusedFeatures.join(",")}`];
  if (options.extension) args.push(`--load-extension=${options.extension}`);
  if (process.getuid() === 0) args.push("--no-sandbox");
  return args;
}

function launch() {
  const home = mkdtempSync(join(tmpdir(), "browser-"));
  const profile = join(home, "profile");
  const trustStore = chromium ? join(home, ".pki", "nssdb") : profile;
  mkdirSync(trustStore, { recursive: true });
  if (chromium && options.prefs) {
    mkdirSync(profile);
    writeFileSync(join(profile, "Local State"), JSON.stringify(options.prefs));
  }
  if (options.authority) {
    execFileSync("certutil", ["-N", "--empty-password", "-d", `sql:${trustStore}`]);
    execFileSync("certutil", ["-A", "-n", "test", "-t", "C,,", "-i", options.authority, "-d", `sql:${trustStore}`]);
  }
  return puppeteer.launch({
    browser: chromium ? "chrome" : "firefox",
    executablePath: options.executable,
    userDataDir: profile,
    env: { ...process.env, HOME: home, TZ: options.timeZone },
    args: [...ownArguments(), ...(options.args ?? [])],
    extraPrefsFirefox: { ...quietDownloads, ...options.prefs },
    enableExtensions: Boolean(options.extension),
    defaultViewport: options.phone ? phone : { width: 1280, height: 900 },
    timeout,
    // In a conversation a tab in the background is slowed as a user's would be, and the driver follows no requests.
    ...(options.converse && {
      networkEnabled: false,
      ignoreDefaultArgs: ["--disable-background-timer-throttling", "--disable-renderer-backgrounding"],
    }),
  });
}

/** Asks the page afresh until it has an answer, which also works across navigations and on the browser's own pages. */
async function until(page, question, ...args) {
  for (const deadline = Date.now() + timeout; Date.now() < deadline; await sleep(100)) {
    const answer = await page.evaluate(question, ...args).catch(() => false);
    if (answer) return answer;
  }
  throw new Error(`waited in vain for ${question}; the page says: ${(await page.evaluate(read)).text}`);
}

/** Goes through the browser's own warning page, as a user does. */
async function acceptCertificate(page) {
  const buttons = chromium
    ? ["#details-button", "#proceed-link"]
    : ["#advanced-button, #advancedButton", "#exception-button, #exceptionDialogButton"];
  const centre = (selector) => {
    const button = (document.querySelector("net-error-card")?.shadowRoot ?? document).querySelector(selector);
    button?.scrollIntoView({ block: "center" });
    const box = button?.getBoundingClientRect();
    return box?.width > 0 && !button.disabled && [box.x + box.width / 2, box.y + box.height / 2];
  };
  for (const selector of buttons) await page.mouse.click(...(await until(page, centre, selector)));
}

/** Runs in the page. Returns the words that show without scrolling, and how long the page is. */
function readFirstScreen() {
  scrollTo(0, 0);
  const words = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.parentElement.checkVisibility() || node.parentElement.closest(".sr-only")) continue;
    for (const word of node.data.matchAll(/\S+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getBoundingClientRect().bottom <= innerHeight) words.push(word[0]);
    }
  }
  return {
    firstScreen: words.join(" "),
    advice: [...document.querySelectorAll("#advice > :is(h3, p), #advice > ol > li")]
      .map((e) => e.textContent)
      .join(" "),
    height: document.documentElement.scrollHeight,
  };
}

/** Reads the page, and on a phone its first screen too. */
async function look(page, name) {
  const seen = await page.evaluate(read);
  if (!options.phone) return seen;
  Object.assign(seen, await page.evaluate(readFirstScreen));
  for (const scheme of options.screenshots && chromium ? ["dark", "light"] : []) {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.screenshot({ path: `${options.screenshots}-${name}-${scheme}.png` });
  }
  return seen;
}

/** Runs in the page, before its own script. Notes when the summary first lacks only DNS or WebRTC, and when it is final. */
function stopwatch() {
  window.times = {};
  const check = () => {
    const summary = document.querySelector("#summary");
    const { tone = "running", awaited = "quic" } = summary?.dataset ?? {};
    if (tone !== "running" || !awaited.includes("quic")) window.times.summary ??= performance.now();
    if (document.querySelector('[data-state="done"]')) window.times.final = performance.now();
    else requestAnimationFrame(check);
  };
  requestAnimationFrame(check);
}

/** Starts to measure the next page load, and returns the way to read the result: a `cost` of reportbench_test.go. */
async function measure(page) {
  const session = await page.createCDPSession();
  const answers = new Map();
  // The size is that of the headers at first, and stays so where the page does not read the body.
  session.on("Network.responseReceived", ({ requestId, response }) =>
    answers.set(requestId, { url: response.url, bytes: response.encodedDataLength }),
  );
  session.on("Network.loadingFinished", ({ requestId, encodedDataLength }) => {
    if (answers.has(requestId)) answers.get(requestId).bytes = encodedDataLength;
  });
  await session.send("Network.enable");
  await page.evaluateOnNewDocument(stopwatch);
  await sleep(3000); // for the browser to finish starting, which is not the page's cost
  return async () => ({
    ...(await until(page, () => window.times.final && window.times)),
    answers: [...answers.values()],
  });
}

/** Uses the first copy button and the first details by keyboard alone. */
async function useKeyboard(page) {
  const focusFirst = async (selector) => {
    for (let i = 0; i < 50 && !(await page.evaluate((s) => document.activeElement.matches(s), selector)); i++) {
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await page.browserContext().overridePermissions(options.url, ["clipboard-read", "clipboard-sanitized-write"]);
  await focusFirst("button.copy");
  await page.waitForFunction(() => document.activeElement.textContent.startsWith("Copied"));
  await focusFirst("summary");
  return page.evaluate(async () => ({
    copied: await navigator.clipboard.readText(),
    opened: document.querySelectorAll("details[open]").length,
  }));
}

/** Checks accessibility and fit, narrow and wide, light and dark, with details shut and open. */
async function audit(page, screenshots, brief) {
  const problems = [];
  const { default: axe } = await import("axe-core"); // It is large, and most runs do not need it.
  await page.evaluate(axe.source);
  for (const open of [false, true]) {
    for (const width of [360, 1280]) {
      for (const scheme of ["light", "dark"]) {
        const view = `${width}-${scheme}${open ? "-details" : ""}`;
        if (brief && !["360-dark", "1280-light"].includes(view)) continue;
        await page.setViewport({ width, height: 900 });
        await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
        const found = await page.evaluate(async (open) => {
          for (const details of document.querySelectorAll("details")) details.open = open;
          const { violations } = await window.axe.run({ preload: false });
          const wide = [...document.querySelectorAll("html, section")].filter((e) => e.scrollWidth > e.clientWidth);
          return [
            ...violations.map((v) => `${v.id} at ${v.nodes[0].target}`),
            ...wide.map((e) => `${e.id || e.className || "the page"} overflows`),
          ];
        }, open);
        problems.push(...found.map((problem) => `${view}: ${problem}`));
        if (screenshots) await page.screenshot({ path: `${screenshots}-${view}.png`, fullPage: true });
      }
    }
  }
  return problems;
}

/** Opens a page of the site, types into its form if it has one, and submits it. */
async function call(page, { path, fill, audit: audited }, requests) {
  if (path) {
    await page.goto(new URL(path, options.url).href, { timeout });
    await until(page, isDone);
  }
  const before = requests.length;
  for (const [name, value] of Object.entries(fill ?? {})) {
    if (await page.$(`select#${name}`)) {
      await page.select(`#${name}`, value);
      continue;
    }
    await page.$eval(`#${name}`, (input) => input.select() || input.focus());
    await page.keyboard.press("Backspace");
    await page.keyboard.type(value);
  }
  if (fill && (await page.$("form"))) await page.click("button[type=submit]");
  await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
  await until(page, isDone);
  const seen = { ...(await page.evaluate(read)), requests: requests.slice(before), url: page.url() };
  const name = options.screenshots && `${options.screenshots}${new URL(page.url()).pathname.replaceAll("/", "-")}`;
  if (audited) seen.problems.push(...(await audit(page, name, true)));
  return seen;
}

/** Clicks something that opens a new tab, and returns that tab once its page is done. */
async function follow(page, selector, warned) {
  const [opened] = await Promise.all([new Promise((resolve) => page.once("popup", resolve)), page.click(selector)]);
  if (warned) await acceptCertificate(opened);
  await until(opened, isDone);
  return opened;
}

/** Does what each line of input says, a `step` of watch_test.go, and answers with a line of what the page then shows. */
async function converse(first) {
  const tabs = [first];
  for await (const line of createInterface({ input: process.stdin })) {
    const step = JSON.parse(line);
    if (step.newTab) {
      tabs.push(await browser.newPage());
      await tabs.at(-1).evaluateOnNewDocument(watch);
    }
    if (step.follow) tabs.push(await follow(tabs.at(-1), step.follow, step.acceptCertificate));
    const page = tabs.at(step.earlierTab ? -2 : -1);
    const dialogs = [];
    page.removeAllListeners("dialog");
    page.on("dialog", (dialog) => {
      dialogs.push(dialog.type());
      return step.agree ? dialog.accept() : dialog.dismiss();
    });
    if (step.open) await page.goto(step.open, { timeout });
    if (step.reload) await page.reload({ timeout });
    if (step.open || step.reload) await until(page, isDone);
    const saved = step.click && (await page.evaluate(() => window.downloads?.length));
    if (step.click && step.earlierTab) await page.bringToFront();
    if (step.click) await page.click(step.click);
    if (step.click && step.earlierTab) await tabs.at(-1).bringToFront();
    if (step.script) await page.evaluate(step.script);
    if (step.click?.startsWith("#save-")) await until(page, (before) => window.downloads.length > before, saved);
    const seen = { ...(await until(page, read)), dialogs };
    if (step.onPhone) {
      await page.setViewport(phone);
      Object.assign(seen, await look(page, step.onPhone));
    }
    const name = options.screenshots && `${options.screenshots}-${step.audit}`;
    if (step.audit) seen.problems.push(...(await audit(page, name, true)));
    console.log(JSON.stringify(seen));
  }
  await first.bringToFront();
}

const browser = await launch();
try {
  const page = chromium ? (await browser.pages())[0] : await browser.newPage();
  const requests = [];
  const note = (request) =>
    requests.push({ url: request.url(), headers: request.headers(), hasBody: request.hasPostData() });
  if (!options.converse) page.on("request", note);
  await page.evaluateOnNewDocument(watch);
  if (options.noScript) await page.setJavaScriptEnabled(false);
  if (options.userAgent) await page.setUserAgent(options.userAgent);
  if (options.preload) await page.evaluateOnNewDocument(options.preload);
  const readCost = options.measure && (await measure(page));

  if (options.acceptCertificate) {
    const refused = await page.goto(options.url).then(
      () => false,
      () => true,
    );
    if (!refused) throw new Error("the browser gave no certificate warning");
    await acceptCertificate(page);
  } else {
    await page.goto(options.url, { timeout });
  }
  if (!options.noScript) await until(page, isDone);

  if (options.waitFor) await until(page, (selector) => document.querySelector(selector) !== null, options.waitFor);

  if (options.converse) await converse(page);

  const result = await look(page, "phone");
  if (readCost) result.cost = await readCost();
  if (options.screenshots) await page.screenshot({ path: `${options.screenshots}.png`, fullPage: true });
  result.after = [];
  for (const selector of options.click ?? []) {
    const saved = await page.evaluate(() => window.downloads.length);
    await Promise.all([selector === "#test-again" && page.waitForNavigation({ timeout }), page.click(selector)]);
    if (selector.startsWith("#save-")) await until(page, (before) => window.downloads.length > before, saved);
    await until(page, isDone);
    result.after.push(await look(page, selector.slice(1)));
  }
  for (const stop of options.tour ?? []) result.after.push(await call(page, stop, requests));
  if (options.keyboard) result.keyboard = await useKeyboard(page);
  if (options.audit) result.problems.push(...(await audit(page, options.screenshots, !options.everyView)));
  console.log(JSON.stringify({ ...result, requests }));
} finally {
  await browser.close();
}
