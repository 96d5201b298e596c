import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

const terms: [pattern: RegExp, name: string, meaning: string][] = [
  [/\bresolver/i, "resolver", "the service that looks up the names of sites for you"],
  [/\bSTUN\b/, "STUN server", "a server that tells your browser which address it comes from"],
  [/\bcandidate/i, "candidate", "an address at which your browser offers to take a call"],
  [/\breflexive\b/, "reflexive", "as another computer sees it, where “host” is the device’s own view"],
  [/\bAS(N\b|\d)/, "AS number", "the number, such as AS64500, of the company’s network that an address is in"],
  [/\bexit\b/i, "exit", "the server from which a VPN or Tor sends your traffic on to sites"],
  [/\bloopback\b/i, "loopback", "an address by which a computer talks to itself"],
  [/\bNAT\b/, "NAT", "a router that lets many devices share one address"],
  [/\bUser-Agent\b/, "User-Agent", "the line in which your browser names itself and its system"],
  [/\bClient Hint/, "Client Hints", "a second place where some browsers name themselves"],
];

/** Shows its content, and below it explains each term of the trade that occurs there. Much of that text is the server's. */
export function WithTerms({ children }: { children: ComponentChildren }): VNode {
  const content = useRef<HTMLDivElement>(null);
  const [text, setText] = useState("");
  // Tags become spaces, so that a label and its value do not run together into one word.
  useEffect(() => setText(content.current?.innerHTML.replace(/<[^>]*>/g, " ") ?? ""));
  const used = terms.filter(([pattern]) => pattern.test(text));
  return (
    <>
      <div class="explained" ref={content}>
        {children}
      </div>
      {used.length > 0 && (
        <ul class="terms" aria-label="Words used here">
          {used.map(([, name, meaning]) => (
            <li>
              <dfn>{name}</dfn>: {meaning}.
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
