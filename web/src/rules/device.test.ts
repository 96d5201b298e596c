import assert from "node:assert/strict";
import { test } from "node:test";
import agents from "../../../internal/rules/testdata/client_agents.json";
import { judgeDevice } from "./device";
import { readAgent } from "./device-agent";

test("User-Agents are read as the server reads them", () => {
  for (const [name, { text, ...want }] of Object.entries(agents)) {
    assert.deepEqual(JSON.parse(JSON.stringify(readAgent(text))), want, name);
  }
});

function judge(header, traits, surfaces = [], web = [], more = {}) {
  const connection = { ip: { address: "::1" }, location: { status: "unknown" }, http: { user_agent: header } };
  const device = { measured_at: "2026-01-15T12:00:00Z", traits, surfaces, ...more };
  return judgeDevice({ device, connection, agent: readAgent(header), web });
}

function chromium(platform, hinted, { own = "Google Chrome", version = "140", mobile = false, touch = 0 } = {}) {
  const brands = ["Not_A Brand", "Chromium", own].map((brand) => ({ brand, version }));
  const data = { brands, platform: hinted, mobile };
  return { vendor: "Google Inc.", platform, agent_data: data, touch_points: touch, mouse: touch === 0 };
}
const webkit = (platform, touch) => ({ vendor: "Apple Computer, Inc.", platform, touch_points: touch });
const firefox = (platform, touch = 0) => ({ vendor: "", platform, touch_points: touch, mouse: touch === 0 });
const windows = (options) => chromium("Win32", "Windows", options);
const phone = chromium("Linux armv81", "Android", { mobile: true, touch: 5 });
const linuxFirefox = { ...firefox("Linux x86_64"), user_agent: agents["firefox-linux"].text };
const emptied = { ...windows(), agent_data: { brands: [], platform: "", mobile: false } };

const rules = ["user_agent", "engine", "brands", "platform", "mobile"];
const marks = { "=": "consistent", "~": "compatible", i: "informational", X: "mismatch", "?": "unknown" };

// The last column has a mark for each of the rules above.
for (const [name, agent, traits, want] of [
  ["Chrome on Windows", "chrome-windows", windows(), "====="],
  ["a touch laptop", "chrome-windows", windows({ touch: 10 }), "====~"],
  ["Edge", "edge", windows({ own: "Microsoft Edge" }), "==~=="],
  ["Brave", "chrome-windows", windows({ own: "Brave" }), "==~=="],
  ["Opera", "opera", chromium("MacIntel", "macOS", { own: "Opera" }), "==~=="],
  ["a Chromebook", "chromebook", chromium("Linux x86_64", "Chrome OS"), "===~="],
  ["Android", "android", phone, "===~="],
  ["a model name that holds win", "android-named-win", phone, "===~="],
  ["Android in desktop mode", "chrome-linux", phone, "===~~"],
  ["Firefox", "firefox-linux", linuxFirefox, "==?=="],
  ["Firefox on Android", "firefox-android", firefox("Linux armv81", 5), "==?~="],
  ["Firefox on Android, hiding touch", "firefox-android", { ...firefox("Linux armv81"), mouse: false }, "==?~i"],
  ["Safari", "safari", webkit("MacIntel", 0), "==?=="],
  ["an iPhone", "iphone", webkit("iPhone", 5), "==?=="],
  ["an iPhone in desktop mode", "safari", webkit("MacIntel", 5), "==?~~"],
  ["Firefox on an iPhone", "iphone-firefox", webkit("iPhone", 5), "==?=="],
  ["Chrome on an iPhone", "iphone-chrome", { ...webkit("iPhone", 5), vendor: "Google Inc." }, "=~?=="],
  ["an app's suffix", "android", { ...phone, user_agent: `${agents.android.text} App/1` }, "~==~="],
  ["Tor Browser's header", "firefox-windows", { ...linuxFirefox, time_zone: "UTC" }, "i=?i="],
  ["a changed header", "firefox-windows", linuxFirefox, "X=?X="],
  ["another version", "chrome-windows", windows({ version: "141" }), "==X=="],
  ["Chrome claims Edge", "edge", windows(), "==X=="],
  ["Chrome claims an iPhone", "iphone", windows(), "=XXXX"],
  ["the same, with its hints emptied", "iphone", emptied, "=XiXX"],
  ["Firefox claims Chrome", "chrome-linux", firefox("Linux x86_64"), "=X?=="],
  ["only the hint tells", "chrome-windows", chromium("Win32", "Linux"), "===X="],
  ["an unknown browser", "app", windows(), "=????"],
  ["an unknown platform", "chrome-windows", { platform: "Darwin", vendor: "Other" }, "=????"],
  ["no header", "none", windows(), "?????"],
]) {
  test(name, () => {
    const { text } = agents[agent];
    const findings = judge(text, { user_agent: text, ...traits });
    assert.deepEqual(
      rules.map((rule) => findings.find((finding) => finding.rule === `device.${rule}`).status),
      [...want].map((mark) => marks[mark]),
    );
    for (const { summary, compared, limit } of findings) {
      assert.doesNotMatch(summary, /undefined/);
      assert.ok(compared.length > 0 && limit);
    }
  });
}

const statuses = (findings, rule) => findings.filter((f) => f.rule === rule).map((f) => f.status);

test("a browser that tells nothing is unknown throughout", () => {
  assert.deepEqual(new Set(judge(agents.edge.text, {}).map(({ status }) => status)), new Set(["unknown"]));
});

test("the time zone is compared with every web address", () => {
  const web = [{ address: "198.51.100.7", location: { status: "known", city: "Lyon", time_zone: "Europe/Paris" } }];
  assert.deepEqual(statuses(judge("", { time_zone: "Asia/Tokyo" }, [], web), "device.time_zone"), ["mismatch"]);
});

test("webdriver", () => {
  const got = [true, false].flatMap((webdriver) => statuses(judge("", { webdriver }), "device.webdriver"));
  assert.deepEqual(got, ["warning", "consistent"]);
});

test("each surface is named under its own status", () => {
  const surfaces = Object.entries({
    Canvas: "unstable",
    WebGL: "restricted",
    WebGPU: "unavailable",
    Audio: "stable",
    Fonts: "stable",
  }).map(([name, status]) => ({ name, status }));
  const findings = judge("", {}, surfaces).filter(({ rule }) => rule === "device.stability");
  assert.deepEqual(
    findings.map(({ status, summary }) => `${status} ${summary.match(/Canvas|WebG\w+|Audio|Fonts/g)}`),
    ["warning Canvas", "informational WebGL", "consistent Audio,Fonts", "unknown WebGPU"],
  );
});

const drawnBy = (unmasked) => [
  {
    name: "WebGL",
    status: "stable",
    details: [
      { label: "Renderer", value: "WebKit WebGL" },
      { label: "Unmasked renderer", value: unmasked },
    ],
  },
];
const geForce = "ANGLE (NVIDIA, NVIDIA GeForce RTX 3060 Direct3D11 vs_5_0 ps_5_0, D3D11)";
const told = {
  user_agent: agents["chrome-linux"].text,
  platform: "Linux x86_64",
  languages: ["en-US", "en"],
  time_zone: "Asia/Kolkata",
  cores: 8,
};

for (const [name, change, want, named] of [
  ["says the same", {}, "consistent", "WebGL renderer"],
  ["has no WebGL", { renderer: undefined }, "consistent", "and processor cores."],
  ["is not in desktop mode", { user_agent: agents.android.text }, "compatible", "User-Agent"],
  ["names another processor", { platform: "Linux aarch64" }, "compatible", "platform"],
  ["has a longer list of languages", { languages: ["en-GB", "en", "de"] }, "compatible", "languages"],
  ["has the zone's other name", { time_zone: "Asia/Calcutta" }, "compatible", "time zone"],
  ["has its cores unblurred", { cores: 12 }, "informational", "processor cores"],
  ["draws with another chip", { renderer: "Intel(R) UHD Graphics" }, "informational", "WebGL renderer"],
  ["is another browser", { user_agent: agents["firefox-linux"].text }, "mismatch", "User-Agent"],
  ["claims another system", { user_agent: agents["chrome-windows"].text }, "mismatch", "User-Agent"],
  ["has another platform", { platform: "Win32" }, "mismatch", "platform"],
  ["speaks another language", { languages: ["de", "en-US"] }, "mismatch", "languages"],
  ["is in another zone, with other cores", { time_zone: "Europe/Paris", cores: 2 }, "mismatch", "your time zone."],
]) {
  test(`a worker that ${name}`, () => {
    const worker = { ...told, renderer: geForce, ...change };
    const finding = judge("", told, drawnBy(geForce), [], { worker }).find(({ rule }) => rule === "device.worker");
    assert.equal(finding.status, want);
    assert.ok(finding.summary.includes(named), finding.summary);
  });
}

test("a worker that says nothing is unknown", () => {
  for (const worker of [undefined, {}]) {
    assert.deepEqual(statuses(judge("", told, [], [], { worker }), "device.worker"), ["unknown"]);
  }
});

test("HeadlessChrome is noticed in the header, the page or the worker", () => {
  const plain = told.user_agent;
  const headless = plain.replace("Chrome/", "HeadlessChrome/");
  const statusOf = (header, page, worker) =>
    statuses(judge(header, { user_agent: page }, [], [], { worker: { user_agent: worker } }), "device.headless");
  assert.deepEqual(statusOf(headless, plain, plain), ["warning"]);
  assert.deepEqual(statusOf(plain, headless, plain), ["warning"]);
  assert.deepEqual(statusOf(plain, plain, headless), ["warning"]);
  assert.deepEqual(statusOf(plain, plain, plain), ["consistent"]);
});

test("a software renderer is only information", () => {
  for (const [renderer, want] of [
    ["ANGLE (Google, Vulkan 1.3.0 (SwiftShader Device (Subzero) (0x0000C0DE)), SwiftShader driver)", "informational"],
    ["llvmpipe, or similar", "informational"],
    ["ANGLE (Microsoft, Microsoft Basic Render Driver Direct3D11 vs_5_0 ps_5_0, D3D11)", "informational"],
    [geForce, "consistent"],
    ["AMD Radeon RX 6600 (radeonsi, navi23, LLVM 15.0.7, DRM 3.49)", "consistent"],
    ["Apple GPU", "consistent"],
    ["Not exposed", "consistent"],
  ]) {
    assert.deepEqual(statuses(judge("", {}, drawnBy(renderer)), "device.renderer"), [want], renderer);
  }
});

test("a replaced function is only information", () => {
  const statusOf = (replaced) =>
    statuses(judge("", {}, [], [], { natives: { examined: 9, replaced } }), "device.natives");
  assert.deepEqual(statusOf(["navigator.platform"]), ["informational"]);
  assert.deepEqual(statusOf([]), ["consistent"]);
});
