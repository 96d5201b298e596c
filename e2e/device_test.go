//go:build linux

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

func surfacesAre(t *testing.T, p page, status string, names ...string) {
	t.Helper()
	for _, name := range names {
		if got := p.Sections["surfaces"].fact(name); !strings.HasPrefix(got, status) {
			t.Errorf("%s is %q, want %s", name, got, status)
		}
	}
}

func consistencyHas(t *testing.T, p page, want ...string) {
	t.Helper()
	expect.Contains(t, "consistency", strings.Join(p.Sections["consistency"].Findings, "\n"), want...)
}

func consistencyLacks(t *testing.T, p page, unwanted ...string) {
	t.Helper()
	expect.Lacks(t, "consistency", strings.Join(p.Sections["consistency"].Findings, "\n"), unwanted...)
}

func TestHonestBrowser(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		l := launch{Browser: browser}
		stable := []string{"Canvas", "Audio", "Fonts", "ClientRects", "TextMetrics"}
		if browser == "chromium" { // headless Firefox has no GPU, and cannot hide its driver
			l.Args = []string{"--disable-blink-features=AutomationControlled", "--enable-unsafe-webgpu"}
			stable = append(stable, "WebGL", "WebGPU")
		}
		p := publicSite(t, simnet.Options{}).visit(t, l)

		surfacesAre(t, p, "Stable", stable...)
		var hashes []string
		for _, name := range stable {
			hashes = append(hashes, regexp.MustCompile(`^[0-9a-f]{64}$`).FindAllString(p.Sections["surfaces"].fact(name+" hash"), 1)...)
		}
		expect.Equal(t, "distinct hashes", len(slices.Compact(slices.Sorted(slices.Values(hashes)))), len(stable))
		traits := p.Sections["traits"]
		expect.Contains(t, "time zone", traits.fact("Time zone"), "Europe/Amsterdam", "roughly")
		if fonts := traits.fact("Fonts"); !regexp.MustCompile(`^[1-9]\d? of 48: `).MatchString(fonts) || strings.Contains(fonts, "Segoe UI") {
			t.Errorf("fonts are %q, want some of a Linux machine's", fonts)
		}

		consistencyLacks(t, p, "mismatch", "device.stability warning", "device.stability informational")
		for _, rule := range []string{
			"device.time_zone", "device.user_agent", "device.engine", "device.platform", "device.mobile", "device.stability",
			"device.worker", "device.natives", "client.tcp", "client.tls", "client.http2",
		} {
			consistencyHas(t, p, rule+" consistent")
		}
		if browser == "chromium" {
			consistencyHas(t, p, "device.webdriver consistent", "device.brands consistent",
				"client.brands consistent", "client.platform consistent", "client.mobile consistent")
			expect.Contains(t, "WebGL's capabilities", p.Sections["surfaces"].Text, "webgl2", "MAX_TEXTURE_SIZE", "WEBGL_lose_context")
			// It is honest about having neither a window nor a graphics chip.
			consistencyHas(t, p, "device.headless warning", "device.renderer informational")
			expect.Contains(t, "the worker's answer", p.Sections["consistency"].Text,
				"agree on your User-Agent, platform, languages, time zone, processor cores and WebGL renderer.")
		} else {
			consistencyHas(t, p, "device.headless consistent")
			expect.Contains(t, "the worker's answer", p.Sections["consistency"].Text, "agree on your User-Agent, platform, languages, time zone")
		}
	})
}

func TestDisguisedBrowser(t *testing.T) {
	const iPhone = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, " +
		"like Gecko) Version/18.5 Mobile/15E148 Safari/604.1"
	const freshNoise = `{
		const real = CanvasRenderingContext2D.prototype.getImageData;
		let reads = 0;
		CanvasRenderingContext2D.prototype.getImageData = function (...area) {
			const image = real.apply(this, area);
			image.data[4 * reads++] ^= 1;
			return image;
		};
	}`
	// Like an extension's script, this reaches the page and no worker.
	const pageOnly = `{
		const claims = { userAgent: "` + iPhone + `", platform: "Win32", languages: ["ja"], hardwareConcurrency: 999 };
		for (const [name, value] of Object.entries(claims)) Object.defineProperty(Navigator.prototype, name, { get: () => value });
		const real = Intl.DateTimeFormat.prototype.resolvedOptions;
		Intl.DateTimeFormat.prototype.resolvedOptions = new Proxy(real, {
			apply: (_, format) => ({ ...real.call(format), timeZone: "Asia/Seoul" }),
		});
	}`
	inEachBrowser(t, func(t *testing.T, browser string) {
		l := launch{Browser: browser, UserAgent: iPhone, TimeZone: "Asia/Tokyo", Preload: freshNoise + pageOnly}
		if browser == "chromium" {
			l.Args = []string{"--disable-3d-apis"}
		} else {
			l.Prefs = map[string]any{"webgl.disabled": true}
		}
		p := publicSite(t, simnet.Options{}).visit(t, l)
		consistencyHas(t, p, "device.time_zone mismatch", "device.engine mismatch", "device.platform mismatch",
			"client.tls mismatch", "client.http2 mismatch", "client.tcp informational",
			"device.stability warning", "device.webdriver warning",
			"device.worker mismatch", "device.natives informational", "device.renderer unknown")
		expect.Contains(t, "what gave the disguise away", p.Sections["consistency"].Text,
			"platform, languages and time zone.", "Asia/Tokyo", "Worker’s processor cores",
			"navigator.platform, navigator.languages", "Intl.DateTimeFormat.prototype.resolvedOptions")
		surfacesAre(t, p, "Unstable", "Canvas")
		surfacesAre(t, p, "Unavailable The browser gave no WebGL context", "WebGL")
		surfacesAre(t, p, "Stable", "Audio", "TextMetrics")
	})
}

// The noise is the same in every reading, as Brave's is, so only the controls can show it.
func TestFixedNoiseAndBrokenAPIs(t *testing.T) {
	t.Parallel()
	const extension = `{
		const after = (type, method, change) => {
			const real = type.prototype[method];
			type.prototype[method] = function (...args) {
				const result = real.apply(this, args);
				change(result, args);
				return result;
			};
		};
		after(CanvasRenderingContext2D, "getImageData", (image) => { image.data[40001] ^= 1; });
		after(WebGL2RenderingContext, "readPixels", (_, args) => { args[6][402] ^= 1; });
		after(AudioBuffer, "getChannelData", (samples) => samples.forEach((sample, i) => { samples[i] = sample * 0.9999; }));
		CanvasRenderingContext2D.prototype.measureText = () => { throw new Error("<img src=x>"); };
		Object.defineProperty(navigator, "gpu", { value: { requestAdapter: () => new Promise(() => {}) } });
		Object.defineProperty(navigator, "platform", { get() { throw new Error("hidden"); } });
		window.Worker = class { postMessage() {} terminate() {} };
		delete Crypto.prototype.subtle;
	}`
	p := localSite(t).visit(t, launch{Browser: "chromium", Preload: extension})
	surfacesAre(t, p, "Restricted", "Canvas", "WebGL", "Audio")
	surfacesAre(t, p, "Unavailable The browser did not answer in time", "WebGPU")
	surfacesAre(t, p, "Unavailable Reading it failed: <img src=x>", "TextMetrics")
	surfacesAre(t, p, "Stable", "Fonts", "ClientRects")
	expect.Equal(t, "platform", p.Sections["traits"].fact("Platform"), "Not exposed")
	consistencyHas(t, p, "device.stability informational", "device.time_zone unknown", "client.tls unknown",
		"device.natives informational", "device.worker unknown")
	consistencyLacks(t, p, "mismatch")
}

// Firefox's own defences are honest: they are reported, and contradict nothing.
func TestFirefoxResistingFingerprinting(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prefs            map[string]any
		canvas, timeZone string
	}{
		"fresh-noise": {map[string]any{"privacy.resistFingerprinting": true}, "Unstable", "informational"},
		"fixed-noise": {map[string]any{
			"privacy.fingerprintingProtection":           true,
			"privacy.fingerprintingProtection.overrides": "+CanvasRandomization,-EfficientCanvasRandomization",
		}, "Restricted", "consistent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: "firefox", Prefs: c.prefs})
			surfacesAre(t, p, c.canvas, "Canvas")
			consistencyHas(t, p, "device.time_zone "+c.timeZone, "device.worker consistent", "device.natives consistent")
			consistencyLacks(t, p, "mismatch")
		})
	}
}
