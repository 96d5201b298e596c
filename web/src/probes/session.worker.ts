// A policy cannot name an IPv6 address, only allow every host. So a session to an address is opened here,
// under a policy of this worker's own, and the page's stays narrow.
import { reachByWebTransport, type Session } from "./session";

addEventListener("message", ({ data }: MessageEvent<Session>) => {
  void reachByWebTransport(data).then((opened) => postMessage(opened));
});
