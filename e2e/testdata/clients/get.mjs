// Prints the answer at a URL. The arguments are "https" or "fetch", the URL and perhaps a User-Agent.
import https from "node:https";
import process from "node:process";

const [way, url, agent] = process.argv.slice(2);
const headers = agent ? { "User-Agent": agent } : {};
if (way === "https") {
  https.get(url, { headers }, (response) => response.pipe(process.stdout));
} else {
  process.stdout.write(await (await fetch(url, { headers })).text());
}
