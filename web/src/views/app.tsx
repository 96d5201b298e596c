import type { VNode } from "preact";
import type { OutsideOffer } from "../api/types.gen";
import type { Baseline } from "../rules/baseline";
import type { State } from "../state";
import { BaselinePanel } from "./baseline";
import { ConsistencyCard } from "./consistency";
import { DeviceCards } from "./device";
import { DNSCard } from "./dns";
import { HeadersCard } from "./headers";
import { Hero } from "./hero";
import { HTTP2Card } from "./http2";
import { IPCard } from "./ip";
import { IPv6Card } from "./ipv6";
import { QUICCard } from "./quic";
import { ShareCard } from "./share";
import { SummaryPanel } from "./summary";
import { TCPCard } from "./tcp";
import { TLSCard } from "./tls";
import { VPNCard } from "./vpn";
import { WebRTCCard } from "./webrtc";

interface Props {
  state: State;
  testOutside: (offer: OutsideOffer) => void;
  setBaseline: (baseline: Baseline | undefined) => boolean;
}

export function App({ state, testOutside, setBaseline }: Props): VNode {
  const groups = [<Paths key="paths" state={state} />, <Fingerprints key="fingerprints" state={state} />];
  // On loopback the fingerprints are all there is to see.
  if (state.page.connection.ip.scope === "loopback" && !state.askedOutside) groups.reverse();
  return (
    <div id="report" data-state={state.running.length > 0 ? "running" : "done"}>
      <div class="top">
        <Hero state={state} />
        <SummaryPanel state={state} testOutside={testOutside} />
        <BaselinePanel state={state} setBaseline={setBaseline} />
      </div>
      {groups}
      <ShareCard state={state} />
    </div>
  );
}

function Paths({ state }: { state: State }): VNode {
  return (
    <>
      <h2 class="group">Where your traffic comes out</h2>
      <p class="group-note">
        Each test takes another way out of your device. Behind a sound VPN, they all come out at the VPN.
      </p>
      <div class="cards">
        <IPCard state={state} />
        <VPNCard state={state} />
        <WebRTCCard state={state} />
        <DNSCard state={state} />
        <QUICCard state={state} />
        <IPv6Card state={state} />
      </div>
    </>
  );
}

function Fingerprints({ state }: { state: State }): VNode {
  return (
    <>
      <h2 class="group">How your software can be recognised</h2>
      <p class="group-note">
        Any site can read these without cookies. Many people share each one; together they can single you out.
      </p>
      <div class="cards">
        <TLSCard state={state} />
        <HTTP2Card state={state} />
        <TCPCard state={state} />
        <HeadersCard state={state} />
        <DeviceCards device={state.device} running={state.running.includes("device")} />
        <ConsistencyCard state={state} />
      </div>
    </>
  );
}
