// The result as a picture. It is drawn from an export, so it hides what that hides.
import type { CardTone } from "../views/parts";
import type { Export } from "./export";

export const passportSize = { width: 1200, height: 630 } as const;

export interface Stamp {
  title: string;
  label: string;
  tone: CardTone;
}

export const inks: Record<CardTone, string> = {
  leak: "#ff8f8f",
  warning: "#ffb273",
  mismatch: "#ffb273",
  unknown: "#b0bec5",
  running: "#b0bec5",
  agreeing: "#b0bec5",
  unavailable: "#b0bec5",
  measured: "#93bdff",
  informational: "#93bdff",
  compatible: "#66d9a8",
  consistent: "#66d9a8",
};

export const margin = 64;
export const sans = "system-ui, sans-serif";

export function drawPassport(canvas: HTMLCanvasElement, report: Export, stamps: Stamp[]): void {
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const { width, height } = passportSize;
  const inner = width - 2 * margin;
  const write = (text: string, x: number, y: number, font: string, colour: string, room = inner): void => {
    pen.font = font;
    pen.fillStyle = colour;
    pen.fillText(text, x, y, room);
  };

  pen.fillStyle = "#0b2b25";
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = inks[report.summary.status];
  pen.fillRect(0, 0, width, 12);
  write("DYETRACE CONNECTION PASSPORT", margin, 84, `700 24px ${sans}`, "#d5f871");
  pen.textAlign = "right";
  write(report.created_at.slice(0, 10), width - margin, 84, `24px ${sans}`, "#bdd6ce");
  pen.textAlign = "left";
  write(report.summary.headline, margin, 164, `700 42px ${sans}`, inks[report.summary.status]);

  report.addresses.slice(0, 2).forEach(({ address, version, place, operator }, row) => {
    const y = 260 + 108 * row;
    write(address, margin, y, "600 46px ui-monospace, monospace", "#ffffff");
    write([`IPv${version}`, place, operator].filter(Boolean).join("  ·  "), margin, y + 38, `26px ${sans}`, "#bdd6ce");
  });

  const gap = 20;
  const stampWidth = (inner - gap * (stamps.length - 1)) / stamps.length;
  stamps.forEach(({ title, label, tone }, column) => {
    const x = margin + column * (stampWidth + gap);
    pen.strokeStyle = inks[tone];
    pen.lineWidth = 3;
    pen.beginPath();
    pen.roundRect(x, 462, stampWidth, 108, 14);
    pen.stroke();
    write(title, x + 20, 504, `22px ${sans}`, "#bdd6ce", stampWidth - 40);
    write(label, x + 20, 546, `700 28px ${sans}`, inks[tone], stampWidth - 40);
  });
}
