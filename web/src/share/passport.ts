// The result as a picture. It is drawn from an export, so it hides what that hides.
import type { Answer, Line } from "../rules/answer";
import type { Kind } from "../rules/problems";
import type { CardTone } from "../views/parts";
import type { Export, Place } from "./export";

export const passportSize = { width: 1200, height: 630 } as const;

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

const leakLabels: Record<Kind, string> = {
  unprotected: "Full",
  address: "Web",
  ipv6: "IPv6",
  dns: "DNS",
  subnet: "DNS",
  webrtc: "WebRTC",
  quic: "QUIC",
  headers: "Headers",
};

/** Up to four addresses. Those that get out come first. */
function rowsOf({ addresses, exposed }: Export, answer: Answer): (Place & { label: string; ink: string })[] {
  const leaked = exposed.map((each) => ({
    ...each,
    place: undefined, // There is room for only one of the place and the tests.
    label: `${[...new Set(each.by.map((kind) => leakLabels[kind]))].join(", ")} leak`,
    ink: inks[answer.colour],
  }));
  const others = addresses
    .filter(({ address, operator }) => !exposed.some((each) => each.address === address && each.operator === operator))
    .map((each) => ({ ...each, label: `IPv${each.version}`, ink: "#ffffff" }));
  return [...leaked.slice(0, others.length > 0 ? 3 : 4), ...others].slice(0, 4);
}

export function drawPassport(canvas: HTMLCanvasElement, report: Export, answer: Answer, stamps: Line[]): void {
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
  pen.fillStyle = inks[answer.colour];
  pen.fillRect(0, 0, width, 12);
  write("DYETRACE CONNECTION PASSPORT", margin, 84, `700 24px ${sans}`, "#d5f871");
  pen.textAlign = "right";
  write(report.created_at.slice(0, 10), width - margin, 84, `24px ${sans}`, "#bdd6ce");
  pen.textAlign = "left";
  write(answer.word, margin, 152, `700 54px ${sans}`, inks[answer.colour]);
  write(report.summary.headline, margin, 194, `28px ${sans}`, "#ffffff");

  const column = inner / 2;
  rowsOf(report, answer).forEach(({ address, place, operator, label, ink }, i) => {
    const [x, y] = [margin + column * Math.floor(i / 2), 272 + 100 * (i % 2)];
    const room = column - 24;
    write(address, x, y, "600 34px ui-monospace, monospace", ink, room);
    write([label, operator, place].filter(Boolean).join(" · "), x, y + 34, `22px ${sans}`, "#bdd6ce", room);
  });

  const gap = 20;
  const stampWidth = (inner - gap * (stamps.length - 1)) / stamps.length;
  stamps.forEach(({ name, word, colour: tone }, i) => {
    const x = margin + i * (stampWidth + gap);
    pen.strokeStyle = inks[tone];
    pen.lineWidth = 3;
    pen.beginPath();
    pen.roundRect(x, 462, stampWidth, 108, 14);
    pen.stroke();
    write(name, x + 20, 504, `22px ${sans}`, "#bdd6ce", stampWidth - 40);
    write(word, x + 20, 546, `700 28px ${sans}`, inks[tone], stampWidth - 40);
  });
}
