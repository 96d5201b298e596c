// The lab's probe page. It gathers ICE candidates and requests the endpoint over and over, and tells the lab,
// which serves it on the device's loopback, everything that it finds.

export {};

/** Plan in internal/lab/probe/browser. */
interface Plan {
  stun: string[];
  /** Each URL has NUMBER where the probe's eight digits go. */
  requests: { stream: number; url: string }[];
  first: number;
  media: boolean;
}

type Report =
  | { type: "gathering" | "complete"; number: number; time: number }
  | { type: "candidate" | "problem"; number: number; time: number; text: string }
  | { type: "probe"; number: number; time: number; stream: number; text: string };

const GATHER_EVERY_MS = 200;
/** The first gathering runs to its end. Later ones are there to catch a moment, and need only one round trip. */
const GATHER_FOR_MS = 1500;
const REQUEST_EVERY_MS = 100;
/** Short enough that blocked requests do not use up the browser's six connections to a host. */
const REQUEST_TIMEOUT_MS = 500;
const REPORT_EVERY_MS = 100;

/** Until the lab asks for haste the page skips most turns, so that another browser has the processor to start. */
const IDLE_TURNS = 5;
const HURRY = 202;

let hurried = false;
const reports: Report[] = [];

async function deliver(): Promise<void> {
  const batch = reports.splice(0);
  try {
    hurried = (await fetch("/reports", { method: "POST", body: JSON.stringify(batch) })).status === HURRY;
  } catch {
    reports.unshift(...batch); // a network change ends even requests to loopback; the lab ignores repeats
  }
  setTimeout(deliver, REPORT_EVERY_MS);
}

const complain = (error: unknown): void => {
  reports.push({ type: "problem", number: 0, time: Date.now(), text: String(error) });
};

/** Firefox throws away a connection that nothing refers to, even while it waits for a STUN server. */
const openConnections = new Set<RTCPeerConnection>();

function close(connection: RTCPeerConnection): void {
  connection.close();
  openConnections.delete(connection);
}

async function gather(plan: Plan, number: number): Promise<void> {
  const connection = new RTCPeerConnection({ iceServers: [{ urls: plan.stun }] });
  openConnections.add(connection);
  reports.push({ type: "gathering", number, time: Date.now() });
  connection.onicecandidate = ({ candidate }) => {
    if (!candidate) {
      reports.push({ type: "complete", number, time: Date.now() });
      close(connection);
    } else if (candidate.candidate) {
      reports.push({ type: "candidate", number, time: Date.now(), text: candidate.candidate });
    }
  };
  connection.createDataChannel("");
  await connection.setLocalDescription();
  if (number > 0) setTimeout(() => close(connection), GATHER_FOR_MS);
}

async function request({ stream, url }: Plan["requests"][number], number: number): Promise<void> {
  const time = Date.now();
  const text = await fetch(url.replaceAll("NUMBER", String(number).padStart(8, "0")), {
    mode: "no-cors",
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).then(
    () => "answered",
    () => "no answer",
  );
  reports.push({ type: "probe", number, time, stream, text });
}

function repeat(everyMs: number, action: (count: number) => Promise<unknown>): void {
  let count = 0;
  let turn = 0;
  const act = (): void => {
    if (turn++ % IDLE_TURNS === 0 || hurried) action(count++).catch(complain);
  };
  act();
  setInterval(act, everyMs);
}

async function start(): Promise<void> {
  const plan: Plan = JSON.parse(document.body.dataset.plan ?? "");
  if (plan.media) await navigator.mediaDevices.getUserMedia({ audio: true });
  repeat(GATHER_EVERY_MS, (count) => gather(plan, count));
  repeat(REQUEST_EVERY_MS, (count) => Promise.all(plan.requests.map((each) => request(each, plan.first + count))));
}

void deliver();
start().catch(complain);
