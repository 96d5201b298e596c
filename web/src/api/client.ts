// Every request to the API. No function here takes anything that only the device knows.
import { Refusal, retryWhileBusy } from "./busy";
import type {
  Audit,
  Connection,
  DNSReport,
  Endpoint,
  OutsideReport,
  Plan,
  PortReport,
  Problem,
  Profile,
  ProxyReport,
  Report,
  Reputation,
  Sightings,
} from "./types.gen";

/** Long enough for Tor and satellite links; an address family that is black-holed costs this much. */
const requestTimeoutMs = 8000;
/** A tool has the server wait for others: for a proxy, up to 13 s. */
const toolTimeoutMs = 20_000;

/** A new visit waits about two minutes for its turn. A request within one must not hold up the other tests for long. */
const [triesToBegin, triesWithinVisit] = [48, 3];
const visitsURL = "/api/v1/visits";
const busyType = "urn:dyetrace:problem:busy";

interface Options {
  timeoutMs?: number;
  form?: object;
  /** The ETag of an answer at hand. If that still holds, the status is 304. */
  unless?: string | null;
  /** Keeps a request to the page's own host off the page's connection. Browsers pool those without credentials apart. */
  apart?: boolean;
}

async function send(
  method: "GET" | "POST",
  url: string,
  { timeoutMs = requestTimeoutMs, form, unless, apart }: Options,
): Promise<Response> {
  // Over plain HTTP, only this header tells the server that its own page is asking.
  const headers: Record<string, string> = url.startsWith("/") ? { "Dyetrace-Page": "1" } : {};
  if (form) headers["Content-Type"] = "application/json";
  if (unless) headers["If-None-Match"] = unless;
  const body = form && JSON.stringify(form);
  const response = await fetch(url, {
    method,
    headers,
    body,
    cache: "no-store",
    credentials: apart ? "omit" : "same-origin",
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (!response.ok && !(unless && response.status === 304)) {
    const problem: Partial<Problem> = await response.json().catch(() => ({}));
    throw new Refusal(
      problem.detail ?? `The server answered with status ${response.status}.`,
      problem.field,
      response.status,
      problem.type === busyType || (response.status === 429 && url === visitsURL),
    );
  }
  return response;
}

async function request<T>(method: "GET" | "POST", url: string, timeoutMs?: number, form?: object): Promise<T> {
  return (await send(method, url, { timeoutMs, form })).json();
}

/** Waits for a turn if the server is busy, and calls `waiting` to say so. */
export function createVisit(waiting?: () => void): Promise<Plan> {
  return retryWhileBusy(triesToBegin, () => request("POST", visitsURL), waiting);
}

function withinVisit<T>(ask: () => Promise<T>): Promise<T> {
  return retryWhileBusy(triesWithinVisit, ask);
}

/** A visit is polled, and most reads find nothing new. A tag follows from the content alone, so any visit's will do. */
let lastRead: { tag: string | null; report: Report } | undefined;

export async function readVisit(id: string): Promise<Report> {
  const held = lastRead;
  const response = await withinVisit(() => send("GET", `/api/v1/visits/${id}`, { unless: held?.tag }));
  if (held && response.status === 304) return held.report;
  const report: Report = await response.json();
  lastRead = { tag: response.headers.get("ETag"), report };
  return report;
}

/** Asks one of the site's hosts, or with "" the page's own, when each source of a visit was seen. */
export function readSightings(origin: string, id: string, timeoutMs: number): Promise<Sightings> {
  return request("GET", `${origin}/api/v1/visits/${id}/sightings`, timeoutMs);
}

/** Adds the connection to one of the plan's URLs to the visit. */
export function addConnection(url: string): Promise<Connection> {
  return withinVisit(() => request("POST", url));
}

/** The same, where the report will bring the fingerprints and only the HTTP version is wanted now. */
export async function addConnectionBriefly(url: string): Promise<string> {
  const answer = await withinVisit(() => request<{ http_version: string }>("POST", `${url}?brief=true`));
  return answer.http_version;
}

/** Asks one of the site's hosts, over a new connection, where that came from. */
export async function readExit(origin: string, timeoutMs: number): Promise<Endpoint> {
  return (await send("GET", `${origin}/api/v1/exit`, { timeoutMs, apart: true })).json();
}

/** More than two packets hold. Header compression has no shorter code for this letter. */
const filler = "X".repeat(3000);

/** Makes one request to one of the site's hosts, with large packets in the chosen directions. A large answer ends the connection. */
export async function exchange(origin: string, large: { sent?: boolean; received?: boolean }): Promise<void> {
  const url = `${origin}${large.received ? "/api/v1/padding" : "/healthz"}${large.sent ? `?${filler}` : ""}`;
  await (await send("GET", url, { apart: true })).text();
}

export function lookUp(address: string, { reverseDNS }: { reverseDNS: boolean }): Promise<Profile> {
  const url = `/api/v1/ip/${encodeURIComponent(address)}${reverseDNS ? "" : "?reverse_dns=false"}`;
  return withinVisit(() => request("GET", url));
}

export function checkBlocklists(address: string): Promise<Reputation> {
  return request("GET", `/api/v1/blocklists/${encodeURIComponent(address)}`, toolTimeoutMs);
}

export function lookUpDNS(name: string, type: string): Promise<DNSReport> {
  return request("GET", `/api/v1/dns?${new URLSearchParams({ name, type })}`, toolTimeoutMs);
}

export function checkPorts(ports: string): Promise<PortReport> {
  return request("POST", "/api/v1/ports", toolTimeoutMs, { ports });
}

export function checkProxy(form: Record<string, string>): Promise<ProxyReport> {
  return request("POST", "/api/v1/proxy", toolTimeoutMs, form);
}

/** Has the server's process ask the public services that the page's data names. */
export function askOutside(): Promise<OutsideReport> {
  return request("POST", "/api/v1/real-connection");
}

/** Has the server audit the computer that it runs on. */
export function askForAudit(): Promise<Audit> {
  return request("GET", "/api/v1/audit", toolTimeoutMs);
}

export async function ping(): Promise<void> {
  await (await fetch("/healthz", { cache: "no-store", signal: AbortSignal.timeout(requestTimeoutMs) })).text();
}

/** Whether the fault is the server's, as when its store is down. */
export function isUnavailable(error: unknown): error is Refusal {
  return error instanceof Refusal && error.status === 503;
}

export function explain(error: unknown): string {
  return error instanceof Refusal ? error.message : "The server could not be reached.";
}
