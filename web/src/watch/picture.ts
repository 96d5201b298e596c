// A watch as a picture. It is drawn from an account, so it hides what that hides.
import { inks, margin, passportSize, sans } from "../share/passport";
import { type Account, laneTitles, type Row } from "./export";
import type { Span } from "./spans";

const { width } = passportSize;
const inner = width - 2 * margin;
/** Phones refuse a canvas that is much taller, so a long watch is cut short. The text has all of it. */
const mostLines = 12;
const mostRows = 6;
const barHeight = 18;
const narrowestBar = 6;

const colours = {
  paper: "#0b2b25",
  brand: "#d5f871",
  text: "#ffffff",
  muted: "#bdd6ce",
  groove: "#24473f",
  pause: "#8c9a95",
};

export function drawPicture(account: Account): HTMLCanvasElement {
  const canvas = Object.assign(document.createElement("canvas"), { width });
  const pen = canvas.getContext("2d");
  if (!pen) return canvas;
  // The first drawing only finds the height. Setting that clears the canvas.
  canvas.height = new Sheet(pen, account).draw();
  new Sheet(pen, account).draw();
  return canvas;
}

/** Draws from the top down. */
class Sheet {
  private y = 48;

  constructor(
    private readonly pen: CanvasRenderingContext2D,
    private readonly account: Account,
  ) {}

  /** Returns the height that it took. */
  draw(): number {
    const { headline, tone, about, lines, rows } = this.account;
    this.fill(colours.paper, 0, 0, width, this.pen.canvas.height);
    this.fill(inks[tone], 0, 0, width, 12);
    this.write("DYETRACE KILL-SWITCH TEST", 24, colours.brand, 700);
    this.write(headline, 42, inks[tone], 700);
    this.write(about, 22, colours.muted);
    this.y += 12;
    for (const line of lines.slice(0, mostLines)) {
      const top = this.y;
      this.write(line.text, 28, colours.text, 400, 24);
      this.fill(inks[line.tone], margin, top + 4, 8, this.y - top - 14);
    }
    this.noteRest(lines.length - mostLines);
    for (const [lane, title] of Object.entries(laneTitles)) {
      this.drawLane(
        title,
        rows.filter((row) => row.lane === lane),
      );
    }
    this.drawAxis();
    this.write(
      "A thin white line is a cut, and grey a pause. A page cannot prove that a kill switch works.",
      20,
      colours.muted,
    );
    return this.y + 36;
  }

  private drawLane(title: string, rows: Row[]): void {
    this.y += 16;
    this.write(title, 24, colours.text, 700);
    if (rows.length === 0) this.write("None seen.", 22, colours.muted);
    const alarmed = rows.filter(({ alarm }) => alarm);
    const shown = [...alarmed, ...rows.filter(({ alarm }) => !alarm)].slice(0, mostRows);
    for (const { label, alarm, spans } of rows.filter((row) => shown.includes(row))) {
      const mark = alarm === "leak" ? "Exposed: " : "Possibly exposed: ";
      this.write(alarm ? mark + label : label, 22, alarm ? inks[alarm] : colours.muted);
      this.y -= 8;
      this.fill(colours.groove, margin, this.y, inner, barHeight);
      this.drawBars(this.account.cuts, colours.text, 4);
      this.drawBars(this.account.pauses, colours.pause, barHeight);
      this.drawBars(spans, inks[alarm ?? "informational"], barHeight);
      this.y += barHeight + 12;
    }
    this.noteRest(rows.length - mostRows);
  }

  private drawBars(spans: Span[], colour: string, height: number): void {
    const scale = inner / Math.max(this.account.duration, 1);
    for (const [from, to] of spans) {
      const length = Math.max((to - from) * scale, narrowestBar);
      this.fill(
        colour,
        margin + Math.min(from * scale, inner - length),
        this.y + (barHeight - height) / 2,
        length,
        height,
      );
    }
  }

  private drawAxis(): void {
    const [start = "", end = ""] = this.account.ends;
    const top = this.y;
    this.write(start, 20, colours.muted);
    this.y = top;
    this.write(end, 20, colours.muted, 400, inner - Math.ceil(this.pen.measureText(end).width));
  }

  private noteRest(count: number): void {
    if (count > 0) this.write(`The text file has ${count} more.`, 22, colours.muted);
  }

  private fill(colour: string, x: number, y: number, across: number, down: number): void {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, across, down);
  }

  /** Writes a paragraph, and moves below it. */
  private write(text: string, size: number, colour: string, weight = 400, indent = 0): void {
    const { pen } = this;
    const room = inner - indent;
    pen.font = `${weight} ${size}px ${sans}`;
    pen.fillStyle = colour;
    const lines: string[] = [];
    for (const word of text.split(" ")) {
      const longer = `${lines.at(-1)} ${word}`;
      if (lines.length > 0 && pen.measureText(longer).width <= room) lines[lines.length - 1] = longer;
      else lines.push(word);
    }
    for (const line of lines) {
      pen.fillText(line, margin + indent, this.y + size, room);
      this.y += Math.round(size * 1.3);
    }
    this.y += 12;
  }
}
