// The watch page remembers a network as the report does: by the report's own tests, run after a reload.
import { useLayoutEffect, useState } from "preact/hooks";
import type { PageData } from "../api/types.gen";
import { Remembering } from "../remember";
import { Run } from "../run";
import { initialState, type State, Store } from "../state";

/** The state holds the baseline, whichever tab stored it. No test runs unless the visitor has asked to remember. */
export function useOwnNetwork(page: PageData): [State, Remembering] {
  const [, redraw] = useState({});
  const [{ store, remembering }] = useState(() => {
    const initial = initialState(page);
    const running = initial.running.filter((test) => test !== "device");
    const store = new Store({ ...initial, running }, () => redraw({}));
    return { store, remembering: new Remembering(store, new Run(store)) };
  });
  useLayoutEffect(() => {
    void remembering.carryOutWish().then(() => store.update({ running: [] }));
  }, []);
  return [store.state, remembering];
}
