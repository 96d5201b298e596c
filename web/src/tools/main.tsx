import { render, type VNode } from "preact";
import type { PageData } from "../api/types.gen";
import { TorrentTool } from "../torrent/view";
import { openWatch } from "../watch/main";
import { AgentTool } from "./agent-view";
import { BlacklistTool } from "./blacklist";
import { DNSTool, ReverseTool } from "./dns";
import type { ToolProps } from "./form";
import { HeadersTool } from "./headers";
import { LookupTool } from "./lookup";
import { PortsTool } from "./ports";
import { ProxyTool } from "./proxy";
import { SubnetTool } from "./subnet-view";

const tools: Record<string, (props: ToolProps) => VNode> = {
  "ip-lookup": LookupTool,
  headers: HeadersTool,
  blacklist: BlacklistTool,
  "dns-lookup": DNSTool,
  "reverse-dns": ReverseTool,
  proxy: ProxyTool,
  ports: PortsTool,
  "user-agent": AgentTool,
  subnet: SubnetTool,
  torrent: TorrentTool,
};

const root = document.getElementById("app");
const page: PageData = JSON.parse(document.getElementById("page-data")?.textContent ?? "");
const Tool = tools[page.tool?.id ?? ""];
if (root && page.watch) {
  openWatch(root, page, page.watch);
} else if (root && page.tool && Tool) {
  addEventListener("hashchange", () => location.reload());
  root.replaceChildren();
  render(
    page.tool.off ? (
      <p class="notice" data-state="done">
        {page.tool.off}
      </p>
    ) : (
      <Tool page={page} tool={page.tool} />
    ),
    root,
  );
}
