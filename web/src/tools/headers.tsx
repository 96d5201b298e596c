import type { VNode } from "preact";
import { Findings } from "../views/card";
import { CoverContext, count, Facts } from "../views/parts";
import { Result, type ToolProps } from "./form";

/** The first that fits. */
const notes: [name: RegExp, note: string][] = [
  [/^:method$/, "The kind of request. Each browser puts the lines with a colon in an order of its own."],
  [/^:scheme$/, "Whether it was encrypted."],
  [/^:path$/, "The page that you asked for."],
  [/^(host|:authority)$/, "The site that you asked for."],
  [/^user-agent$/, "Your browser, its version and your system."],
  [/^accept-language$/, "Your languages. They hint at where you live, whatever your address says."],
  [/^accept-encoding$/, "The compression that your browser reads, which follows its version."],
  [/^accept$/, "The formats that your browser takes. The exact list gives its family away."],
  [/^cookie$/, "A cookie was sent. This site sets none, so another site on this host or domain did."],
  [/^(proxy-)?authorization$/, "A login was sent."],
  [/^(referer|origin)$/, "The page that you came from."],
  [/^sec-ch-ua-platform/, "Your operating system."],
  [/^sec-ch-ua-mobile$/, "Whether this is a phone."],
  [/^sec-ch-/, "A client hint: your browser describing itself."],
  [/^sec-fetch-site$/, "Whether you came from this site or another. “none” means a typed address or a bookmark."],
  [/^sec-fetch-user$/, "A person started the request, and not a script."],
  [/^sec-fetch-dest$/, "What the answer is for, such as a page or an image."],
  [/^sec-fetch-/, "How the request was made. “navigate” means that a page is being opened."],
  [/^(dnt|sec-gpc)$/, "You ask not to be tracked. Few people do, which makes you easier to tell apart."],
  [/^save-data$/, "You have data saving on."],
  [/^(x-)?forwarded|-ip$/, "Added by a proxy. It may hold the address that the proxy was meant to hide."],
  [/^via$|proxy/, "It shows that a proxy is in use."],
  [/^x-requested-with$/, "It often names the app that shows this page."],
  [/^if-/, "About a copy in your cache. A site can make this unique to you."],
  [/^(cache-control|pragma)$/, "You reloaded the page, or have the cache off."],
  [/^upgrade-insecure-requests$/, "Your browser prefers HTTPS. Nearly all say so."],
  [/^(priority|te|connection)$/, "About the connection. Browsers differ in what they send here."],
];

function noteOn(name: string, value: string): string {
  if (name.toLowerCase() === "dnt" && value.trim() === "0") return "You say that you consent to being tracked.";
  const found = notes.find(([pattern]) => pattern.test(name.toLowerCase()));
  return found?.[1] ?? "Not one that browsers usually send. An extension, an app or a proxy may have added it.";
}

export function HeadersTool({ page }: ToolProps): VNode {
  const { http, headers, pseudo_headers: pseudo } = page.connection;
  const all = [...pseudo, ...headers];
  return (
    <div data-state="done">
      <Result title={`${count(all.length, "header")}, over ${http.version}`}>
        {/* This page runs no test, so it cannot know that the visitor is hidden. */}
        <CoverContext.Provider value="unclear">
          <Findings findings={page.findings.filter(({ rule }) => rule.startsWith("headers."))} />
        </CoverContext.Provider>
        <Facts
          rows={all.map(({ name, value, redacted }) => [
            name,
            <>
              {redacted ? <i>Sent; value dropped</i> : <code>{value}</code>}
              <span class="line">{noteOn(name, value)}</span>
            </>,
          ])}
        />
      </Result>
    </div>
  );
}
