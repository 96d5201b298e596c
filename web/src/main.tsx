import { render } from "preact";
import { askForAudit, explain } from "./api/client";
import type { PageData } from "./api/types.gen";
import { measureDevice } from "./device/measure";
import { Remembering } from "./remember";
import { Run } from "./run";
import { initialState, type State, Store } from "./state";
import { App } from "./views/app";
import { SinglePage, singles } from "./views/single";
import "./style/base.css";
import "./style/top.css";
import "./style/cards.css";
import "./style/fold.css";
import "./style/answer.css";
import "./style/article.css";
import "./style/tools.css";
import "./style/watch.css";
import "./style/torrent.css";

function start(root: HTMLElement, page: PageData): void {
  const single = singles[page.tool?.id ?? ""];
  const initial = initialState(page);
  const running = single?.tests ?? initial.running;
  const store = new Store({ ...initial, running }, show);
  const run = new Run(store);
  const remembering = new Remembering(store, run);

  function show(state: State): void {
    if (single) render(<SinglePage state={state} single={single} />, root);
    else render(<App state={state} testOutside={(offer) => run.testOutside(offer)} remembering={remembering} />, root);
  }

  root.replaceChildren();
  show(store.state);
  if (running.includes("web")) void remembering.runTests();
  if (page.offers_audit && !single) {
    void askForAudit()
      .catch(explain)
      .then((audit) => store.update({ audit }));
  }
  if (!running.includes("device")) return;
  void measureDevice((device) => store.update({ device })).then((device) => {
    store.update({ device });
    store.finish("device");
  });
}

const root = document.getElementById("app");
const data = document.getElementById("page-data")?.textContent;
if (root && data) start(root, JSON.parse(data));
