// The two surfaces of Canvas 2D. Their text is Latin only: a browser may find the font for other characters
// in the background, and so draw the second reading unlike the first.
import { canonical, fixed } from "./hash";
import { checkTiles, paintTiles, tileSize } from "./pixels";
import { type Reading, Unavailable } from "./surface";

const [width, height] = [320, 160];

function newContext(): CanvasRenderingContext2D {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  // Without the hint a browser may move from the GPU to the CPU between readings.
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Unavailable("The browser gave no 2D canvas.");
  return context;
}

function drawScene(context: CanvasRenderingContext2D): void {
  context.fillStyle = "#f4f1ea";
  context.fillRect(0, 0, width, height);
  const gradient = context.createLinearGradient(12, 0, 308, 40);
  gradient.addColorStop(0, "#0b7285");
  gradient.addColorStop(0.55, "#74b816");
  gradient.addColorStop(1, "#f08c00");
  context.fillStyle = gradient;
  context.fillRect(12.5, 10.25, 295, 34);

  context.globalCompositeOperation = "multiply";
  for (const [i, colour] of ["#ff3d81", "#22d3ee", "#fde047"].entries()) {
    context.fillStyle = colour;
    context.beginPath();
    context.arc(214 + i * 28.3, 92 + (i % 2) * 21.7, 36.4, 0, 2 * Math.PI);
    context.fill();
  }
  context.globalCompositeOperation = "source-over";

  context.strokeStyle = "#5f3dc4";
  context.lineWidth = 2.7;
  context.beginPath();
  context.moveTo(8, 150);
  context.bezierCurveTo(70, 60, 150, 200, 312, 128);
  context.stroke();

  context.fillStyle = "#1b1f24";
  context.font = "19px Arial, sans-serif";
  context.fillText("Dye finds the leak, 0123456789", 14.5, 72.5);
  context.fillStyle = "rgba(190, 30, 45, 0.7)";
  context.font = "italic 23px 'Times New Roman', serif";
  context.rotate(-0.04);
  context.fillText("Quartz fjord, Æß@&?", 10, 110);
}

export function readCanvas(): Reading {
  const pixels = (context: CanvasRenderingContext2D): Uint8Array =>
    new Uint8Array(context.getImageData(0, 0, width, height).data);
  const [scene, control] = [newContext(), newContext()];
  drawScene(scene);
  paintTiles(width, height, (x, y, colour) => {
    control.fillStyle = `rgb(${colour.join(",")})`;
    control.fillRect(x, y, tileSize, tileSize);
  });
  return { input: pixels(scene), altered: checkTiles(width, height, pixels(control)) };
}

const textCases = [
  { font: "16px Arial, sans-serif", text: "Dye finds the leak, 0123456789" },
  { font: "italic 21px 'Times New Roman', serif", text: "Quartz fjord, Æß@&? ffi AV" },
  { font: "bold 13px 'Courier New', monospace", text: "{ il1| O0 } => gjpqy_" },
];

const metricNames = [
  "width",
  "actualBoundingBoxLeft",
  "actualBoundingBoxRight",
  "actualBoundingBoxAscent",
  "actualBoundingBoxDescent",
  "fontBoundingBoxAscent",
  "fontBoundingBoxDescent",
] as const;

export function readTextMetrics(): Reading {
  const context = newContext();
  const cases = textCases.map(({ font, text }) => {
    context.font = font;
    const measured = context.measureText(text);
    const supported = metricNames.filter((name) => Number.isFinite(measured[name]));
    return { font, text, metrics: supported.map((name) => [name, fixed(measured[name])]) };
  });
  if (cases.every(({ metrics }) => metrics.length === 0)) throw new Unavailable("The browser gave no text metrics.");
  return {
    input: canonical({ precision: 6, cases }),
    details: cases.map(({ font, metrics }) => ({ label: font, value: metrics.map((m) => m.join(" ")).join(", ") })),
  };
}
