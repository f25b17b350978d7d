// The conversation as it took place, with failures, repairs and compactions in their place.

import { address } from "../../shared/api.js";
import { arrange, folded, h } from "../../shared/dom.js";
import { clock, compact, counted, dollars, promptTokens } from "../../shared/format.js";
import { icon } from "../../shared/icons.js";
import { prose } from "../../shared/prose.js";
import { parsedArguments, toolArguments } from "../../shared/values.js";

/** @import { Clipped, Highlight, Image, Page, ToolCard, Turn } from "#server" */
/** @import { Child } from "../../shared/dom.js" */
/** @import { Part, View } from "./view.js" */

/** @type {Record<string, string>} */
const ROLES = { user: "User", assistant: "Assistant", tool: "Tool", queued: "Queued" };

/** @param {Image[]} list */
export const images = (list) =>
  list.map(({ blob, media_type: type, name }) => {
    if (type === "application/pdf") return h("p.note", `Document: ${name}`);
    const src = address("/api/images/{blob}", { blob, type });
    return h(
      "a.image",
      { href: src, target: "_blank" },
      h("img", { src, alt: name || "An image" }),
    );
  });

/**
 * @param {View} view
 * @param {number} seq
 */
const anchor = (view, seq) =>
  h("a.seq", { href: view.link(seq, null), "aria-label": `Event ${seq}` }, `#${seq}`);

/**
 * @param {View} view
 * @param {string} selector
 * @param {Clipped} clipped
 * @param {number | null} seq
 * @param {(text: string) => Child} format
 */
function clipped(view, selector, { text, omitted }, seq, format = String) {
  const rest = h(
    "a.rest",
    { href: view.link(seq, "event") },
    `${counted(omitted, "more character")} in the event`,
  );
  return text && h(selector, format(text), omitted > 0 && rest);
}

/**
 * @param {View} view
 * @param {Turn} turn
 * @param {ToolCard} use
 */
function tool(view, turn, use) {
  const written = use.arguments?.text ?? "";
  const gist = Object.values(parsedArguments(written) ?? { written }).filter(
    (value) => typeof value !== "object",
  );
  const outcome = use.outcome ?? (use.started ? "running" : turn.void ? "not run" : "pending");
  const summary = [
    h("code", use.name),
    h("span.clip", gist.join("  ").slice(0, 200)),
    h("span.outcome", { "data-outcome": outcome }, outcome),
  ];
  const body = () => [
    use.arguments?.omitted
      ? clipped(view, "pre", use.arguments, turn.seq)
      : written && toolArguments(written),
    clipped(view, "pre.result", use.result, use.finished),
    images(use.images),
    use.finished && h("p", anchor(view, use.finished)),
  ];
  const element = folded(".tool", summary, body, use.images.length > 0);
  Object.assign(element.dataset, { started: use.started, finished: use.finished });
  return element;
}

/**
 * @param {View} view
 * @param {Turn} turn
 */
function said(view, turn, streaming = false) {
  const { usage } = turn;
  const figures = [
    turn.model,
    usage && `${compact(promptTokens(usage))} in, ${compact(usage.output ?? 0)} out`,
    turn.cost != null && dollars(turn.cost),
  ];
  const thought = [h("span", "Reasoning"), h("span.clip", turn.reasoning.text.slice(0, 200))];
  return h(
    `article.turn${turn.void ? ".void" : ""}${streaming ? ".streaming" : ""}`,
    { "data-role": turn.role },
    h(
      "header",
      h("b", ROLES[turn.role]),
      turn.void && h("span.tag", "discarded"),
      h("span.clip", figures.filter(Boolean).join(" · ")),
      h("time", clock(turn.time)),
      anchor(view, turn.seq),
    ),
    turn.reasoning.text &&
      folded(
        ".reasoning",
        thought,
        () => clipped(view, ".text", turn.reasoning, turn.seq, prose),
        streaming,
      ),
    clipped(view, ".text", turn.text, turn.seq, turn.role === "assistant" ? prose : String) ||
      (streaming && h(".text")),
    images(turn.images),
    turn.tools.length > 0 &&
      h(
        ".tools",
        turn.tools.map((use) => tool(view, turn, use)),
      ),
  );
}

/**
 * @param {View} view
 * @param {Highlight} highlight
 */
const highlighted = (view, { seq, kind, title, detail }) =>
  h(
    "article.highlight",
    { "data-kind": kind },
    icon(kind),
    h("div", h("b", title), " ", h("span", detail)),
    anchor(view, seq),
  );

/**
 * @param {Turn | Highlight} item
 * @returns {item is Highlight}
 */
export const isHighlight = (item) => item.role === "highlight";

/**
 * A failed call is both a turn and a highlight.
 * @param {Turn | Highlight} item
 */
const identity = (item) => `${item.seq} ${item.role}`;

/**
 * @param {View} view
 * @returns {Part}
 */
export function conversation(view) {
  const list = h(".items");
  const element = h("section.conversation", { "aria-label": "Conversation", tabindex: 0 }, list);
  const earlier = h(
    "button.more",
    { onclick: () => view.select(view.page.first - 1) },
    "Earlier events",
  );
  const later = h(
    "button.more",
    { onclick: () => view.select(view.page.last + 1) },
    "Later events",
  );
  /** @type {Map<string, { key: string, node: HTMLElement, seq: number }>} */
  let drawn = new Map();
  /** @type {Page | undefined} */
  let page;
  /** @type {number | "end" | undefined} */
  let target;
  let atEnd = true;
  function stayAtEnd() {
    if (view.following && atEnd) element.scrollTop = element.scrollHeight;
  }
  // Only a scroll upwards lets go of the end, since new content moves the end away by itself.
  let top = 0;
  element.addEventListener("scroll", () => {
    const near = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    atEnd = near || (atEnd && element.scrollTop >= top);
    top = element.scrollTop;
  });
  new ResizeObserver(stayAtEnd).observe(element);

  /** @param {Turn | Highlight} item */
  function keep(item) {
    const key = JSON.stringify(item);
    const old = drawn.get(identity(item));
    if (old?.key === key) return old;
    const node = isHighlight(item) ? highlighted(view, item) : said(view, item);
    const wereOpen = [...(old?.node.querySelectorAll("details") ?? [])].map((part) => part.open);
    node.querySelectorAll("details").forEach((part, at) => {
      part.open ||= wereOpen[at];
    });
    return { key, node, seq: item.seq };
  }

  /** @param {Element} node */
  function reveal(node) {
    const box = element.getBoundingClientRect();
    const place = node.getBoundingClientRect();
    if (place.top >= box.top && place.bottom <= box.bottom) return;
    element.scrollTop += place.top - box.top - Math.max(12, (box.height - place.height) / 3);
  }

  function draw() {
    const { seq, partial } = view.moment;
    if (page !== view.page)
      drawn = new Map(view.page.conversation.map((item) => [identity(item), keep(item)]));
    page = view.page;
    const items = [...drawn.values()];
    const past = items.filter((item) => item.seq <= seq).map((item) => item.node);
    const future = items.slice(past.length).map((item) => item.node);
    // An open call stands in for the reply that it became.
    if (partial && future[0]?.dataset.role === "assistant") future.shift();
    if (partial) past.push(said(view, partial, true));
    arrange(
      list,
      [page.first > 1 && earlier, ...past, ...future, page.last < page.head && later].filter(
        (node) => node !== false,
      ),
    );

    const current =
      list.querySelector(`[data-started="${seq}"], [data-finished="${seq}"]`) ?? past.at(-1);
    for (const node of list.querySelectorAll(".current, .future"))
      node.classList.remove("current", "future");
    for (const node of future) node.classList.add("future");
    for (const node of list.querySelectorAll(".tool"))
      node.classList.toggle("early", Number(node.getAttribute("data-finished")) > seq);
    if (view.following) {
      atEnd ||= target !== "end";
      stayAtEnd();
    } else {
      current?.classList.add("current");
      if (target !== seq) reveal(current ?? list);
    }
    target = view.following ? "end" : seq;
  }

  return { element, draw };
}
