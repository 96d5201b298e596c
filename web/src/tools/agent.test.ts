import assert from "node:assert/strict";
import { test } from "node:test";
import { parseAgent } from "./agent";

const chrome = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36";

test("a pasted header is read as its value", () => {
  const agent = parseAgent(` User-Agent: "Mozilla/5.0 (Linux; Android 14; Pixel 8) ${chrome}" `);
  assert.deepEqual(
    [agent.browser, agent.system, agent.device, agent.bot],
    ["Chrome 140.0.0.0", "Android 14", "Google Pixel 8 (mobile)", undefined],
  );
});

test("bots are named, and phones are not taken for them", () => {
  for (const [text, name] of [
    ["Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "Googlebot"],
    ["TelegramBot (like TwitterBot)", "TelegramBot"],
    ["curl/8.5.0", "curl"],
    ["Mozilla/5.0 (compatible; NewThingBot/1.0)", "NewThingBot"],
    [`Mozilla/5.0 (X11; Linux x86_64) Headless${chrome.slice(39)}`, "HeadlessChrome"],
    [`Mozilla/5.0 (Linux; Android 9; CUBOT X19) ${chrome}`, undefined],
    [`Mozilla/5.0 (Linux; Android 9; CUBOT_P30) ${chrome}`, undefined],
    ["", undefined],
  ]) {
    assert.equal(parseAgent(text).bot?.name, name, text);
  }
});

test("frozen values are not taken at their word", () => {
  const iPhone = (safari: string): string =>
    `Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/${safari} Mobile/15E148 Safari/604.1`;
  assert.equal(parseAgent(iPhone("26.0")).system, "iOS 26.0");
  assert.equal(parseAgent(iPhone("18.6")).system, "iOS 18.6");
  assert.equal(parseAgent(`Mozilla/5.0 (Linux; Android 10; K) ${chrome}`).device, "(mobile)");
});
