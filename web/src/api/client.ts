// Every request to the API. No function here takes anything that only the device knows.
import type { Connection, OutsideReport, Plan, Problem, Profile, Report } from "./types.gen";

/** Long enough for Tor and satellite links; an address family that is black-holed costs this much. */
const requestTimeoutMs = 8000;
/** The server may wait five seconds for new resolver settings, and six for its answers. */
const outsideTimeoutMs = 13_000;

/** The server answered, and said no. */
export class Refusal extends Error {}

async function request<T>(method: "GET" | "POST", url: string, timeoutMs = requestTimeoutMs): Promise<T> {
  const response = await fetch(url, { method, cache: "no-store", signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) {
    const problem: Partial<Problem> = await response.json().catch(() => ({}));
    throw new Refusal(problem.detail ?? `The server answered with status ${response.status}.`);
  }
  return response.json();
}

export function createVisit(): Promise<Plan> {
  return request("POST", "/api/v1/visits");
}

export function readVisit(id: string): Promise<Report> {
  return request("GET", `/api/v1/visits/${id}`);
}

/** Adds the connection to one of the plan's URLs to the visit. */
export function addConnection(url: string): Promise<Connection> {
  return request("POST", url);
}

export function lookUp(address: string, { reverseDNS }: { reverseDNS: boolean }): Promise<Profile> {
  return request("GET", `/api/v1/ip/${encodeURIComponent(address)}${reverseDNS ? "" : "?reverse_dns=false"}`);
}

/** Has the server's process ask the public services that the page's data names. */
export function askOutside(): Promise<OutsideReport> {
  return request("POST", "/api/v1/real-connection", outsideTimeoutMs);
}

export async function ping(): Promise<void> {
  await (await fetch("/healthz", { cache: "no-store", signal: AbortSignal.timeout(requestTimeoutMs) })).text();
}

export function explain(error: unknown): string {
  return error instanceof Refusal ? error.message : "The server could not be reached.";
}
