import type { VNode } from "preact";
import type { OutsideOffer } from "../api/types.gen";
import type { Remembering } from "../remember";
import { coverOf } from "../rules/summary";
import type { State } from "../state";
import { AuditPanel } from "./audit";
import { BaselinePanel } from "./baseline";
import { FoldedContext } from "./card";
import { ConsistencyCard } from "./consistency";
import { DeviceCards } from "./device";
import { DNSCard } from "./dns";
import { HeadersCard } from "./headers";
import { Hero } from "./hero";
import { HTTP2Card } from "./http2";
import { IPCard } from "./ip";
import { IPv6Card } from "./ipv6";
import { CoverContext } from "./parts";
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
  remembering: Remembering;
}

export function App({ state, testOutside, remembering }: Props): VNode {
  const groups = [<Paths key="paths" state={state} />, <Fingerprints key="fingerprints" state={state} />];
  // On loopback the fingerprints are all there is to see.
  if (state.page.connection.ip.scope === "loopback" && !state.askedOutside) groups.reverse();
  const isAuditing = state.page.offers_audit && state.audit === undefined;
  const isRunning = isAuditing || state.running.length > 0 || state.remembering === "measuring";
  return (
    <CoverContext.Provider value={coverOf(state)}>
      <div id="report" data-state={isRunning ? "running" : "done"}>
        <div class="top">
          <AuditPanel state={state} />
          <SummaryPanel state={state} testOutside={testOutside} />
          <Hero state={state} />
          <BaselinePanel state={state} actions={remembering} />
        </div>
        <FoldedContext.Provider value={true}>{groups}</FoldedContext.Provider>
        <ShareCard state={state} />
      </div>
    </CoverContext.Provider>
  );
}

function Paths({ state }: { state: State }): VNode {
  return (
    <>
      <h2 class="group">Each test in detail</h2>
      <p class="group-note">
        Each test takes another way out of your device. Behind a sound VPN, they all come out at the VPN.
      </p>
      <div class="cards">
        <IPCard state={state} />
        <DNSCard state={state} />
        <WebRTCCard state={state} />
        <QUICCard state={state} />
        <HeadersCard state={state} />
        <VPNCard state={state} />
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
        <DeviceCards device={state.device} running={state.running.includes("device")} />
        <ConsistencyCard state={state} />
      </div>
    </>
  );
}
