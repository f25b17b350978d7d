// One session's page: holds the place in the log, loads what it needs, and tells each part.

import { coalesced, get, poll, sessionApi, sessionLink } from "../../shared/api.js";
import { fill, h } from "../../shared/dom.js";
import { onKeys } from "../../shared/keys.js";
import { actions, approval } from "./actions.js";
import { conversation } from "./conversation.js";
import { follow } from "./follow.js";
import { heading } from "./heading.js";
import { inspector, TABS } from "./inspector.js";
import { machine } from "./machine.js";
import { scrubber } from "./scrubber.js";
import { timeline } from "./timeline.js";

/** Gives the function that moves the page to another place in the same session. */
export function sessionPage({ main, server, signal, go, fail }, name, start) {
  // With no seq, the page follows the latest event. With no tab, it picks one.
  let place = start;
  let stale = true; // the log has grown since the page was read
  let addressTimer;
  const view = {
    name,
    server,
    signal,
    go,
    info: null,
    page: null,
    moment: null,
    outline: null,
    head: 0,
    version: 0, // the last event seen that is not a delta
    get following() {
      return place.seq === null;
    },
    get seq() {
      return place.seq ?? view.head;
    },
    get tab() {
      return Object.hasOwn(TABS, place.tab) ? place.tab : view.following ? "explain" : "event";
    },
    ask: (rest, query) => get(sessionApi(name, rest, query), signal),
    link: (seq, tab = place.tab) => sessionLink(name, seq, tab),
    select: (seq) => shift({ seq: seq === null ? null : Math.max(1, Math.min(seq, view.head)) }),
    open: (tab) => shift({ tab }),
    step(by) {
      const { events, first, last } = view.page;
      const seqs = events.map(([seq]) => seq);
      const next =
        by > 0 ? seqs.find((seq) => seq > view.seq) : seqs.findLast((seq) => seq < view.seq);
      view.select(next ?? (by > 0 ? last + 1 : first - 1));
    },
    jump(by) {
      const seqs = view.outline?.marks.map((mark) => mark.seq) ?? [];
      const next =
        by > 0 ? seqs.find((seq) => seq > view.seq) : seqs.findLast((seq) => seq < view.seq);
      if (next) view.select(next);
    },
  };

  const parts = [];
  function part(make) {
    parts.push(make(view));
    return parts.at(-1).element;
  }
  const slider = scrubber(view);
  const layout = h(
    ".session",
    h(".session-head", part(heading), part(actions)),
    part(timeline),
    part(machine),
    h(".talk", part(conversation), part(approval)),
    part(inspector),
    part(() => slider),
  );
  const draw = () => signal.aborted || !view.moment || parts.forEach((one) => one.draw());

  const load = coalesced(async () => {
    const asked = place.seq;
    const outside = (seq) =>
      seq < view.page.first || (seq > view.page.last && view.page.last < view.page.head);
    const first = !view.page;
    if (stale || outside(view.seq)) {
      stale = false;
      const [page] = await Promise.all([view.ask("/page", { around: asked }), first && readInfo()]);
      view.page = page;
      view.head = Math.max(view.head, page.head);
      view.version ||= page.head;
    }
    view.moment = await view.ask(`/events/${asked ?? view.head}`);
    if (first) fill(main, layout);
    draw();
    if (first) begin();
  }, fail);

  const readInfo = async () => (view.info = await view.ask(""));
  const loadInfo = coalesced(() => readInfo().then(draw), fail, 2);
  const loadOutline = coalesced(
    async () => {
      view.outline = await view.ask("/outline");
      draw();
    },
    () => {}, // a damaged session has none, and the badge says why
    2,
  );

  function begin() {
    loadOutline();
    follow(view, (event) => {
      view.head = Math.max(view.head, event.seq);
      if (event.type !== "model.delta") {
        view.version = event.seq;
        stale = true;
        loadInfo();
        loadOutline();
      }
      load();
    });
    // An owner that dies writes no event.
    poll(() => ["running", "interrupted"].includes(view.info.status) && loadInfo(), signal);
    const tabs = Object.keys(TABS).map((tab, at) => [at + 1, () => view.open(tab)]);
    onKeys(
      {
        ArrowRight: () => view.select(view.seq + 1),
        ArrowLeft: () => view.select(view.seq - 1),
        j: () => view.step(1),
        k: () => view.step(-1),
        n: () => view.jump(1),
        p: () => view.jump(-1),
        Home: () => view.select(1),
        End: () => view.select(null),
        ...Object.fromEntries(tabs),
      },
      signal,
    );
  }

  function move(to) {
    clearTimeout(addressTimer);
    place = to;
    if (view.moment) slider.draw();
    load();
  }

  // Scrubbing leaves no trail in the history, and browsers limit how often the address may change.
  function shift(change) {
    move({ ...place, ...change });
    addressTimer = setTimeout(
      () => signal.aborted || history.replaceState(null, "", view.link(place.seq)),
      100,
    );
  }

  load();
  return move;
}
