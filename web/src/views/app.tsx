import type { VNode } from "preact";
import type { State } from "../state";
import { DNSCard } from "./dns";
import { HeadersCard } from "./headers";
import { HTTP2Card } from "./http2";
import { IPCard } from "./ip";
import { QUICCard } from "./quic";
import { TCPCard } from "./tcp";
import { TLSCard } from "./tls";
import { Hero, SummaryPanel } from "./top";
import { WebRTCCard } from "./webrtc";

export function App({ state }: { state: State }): VNode {
  const groups = [<Paths state={state} />, <Fingerprints state={state} />];
  // On loopback the fingerprints are all there is to see.
  if (state.page.connection.ip.scope === "loopback") groups.reverse();
  return (
    <div id="report" data-state={state.running.length > 0 ? "running" : "done"}>
      <div class="top">
        <Hero state={state} />
        <SummaryPanel state={state} />
      </div>
      {groups}
    </div>
  );
}

function Paths({ state }: { state: State }): VNode {
  return (
    <>
      <h2 class="group">Where your traffic comes out</h2>
      <p class="group-note">
        Each test reaches this server in a different way. Behind a sound VPN, they all arrive from it.
      </p>
      <div class="cards">
        <IPCard state={state} />
        <WebRTCCard state={state} />
        <DNSCard state={state} />
        <QUICCard state={state} />
      </div>
    </>
  );
}

function Fingerprints({ state }: { state: State }): VNode {
  return (
    <>
      <h2 class="group">How your software can be recognised</h2>
      <p class="group-note">
        Any site can read these without cookies. They tell software apart, and many people share each one.
      </p>
      <div class="cards">
        <TLSCard state={state} />
        <HTTP2Card state={state} />
        <TCPCard state={state} />
        <HeadersCard state={state} />
      </div>
    </>
  );
}
