import { render } from "preact";
import type { PageData } from "./api/types.gen";
import { Run } from "./run";
import { initialState, type State } from "./state";
import { App } from "./views/app";
import "./style/base.css";
import "./style/top.css";
import "./style/cards.css";

const root = document.getElementById("app");
const data = document.getElementById("page-data")?.textContent;

if (root && data) {
  const page: PageData = JSON.parse(data);
  const show = (state: State): void => render(<App state={state} />, root);
  const state = initialState(page);
  root.replaceChildren();
  show(state);
  void new Run(state, show).start();
}
