// The latest request at the selected event: how it differs from the one before, and all of it.

import { sessionApi } from "../../../shared/api.js";
import { folded, h } from "../../../shared/dom.js";
import { counted } from "../../../shared/format.js";
import { fields, longText } from "../../../shared/values.js";
import { messages } from "./context.js";

/** @import { Change } from "#server" */
/** @import { View } from "../view.js" */

/** @type {Record<Change["change"], string>} */
const SIGNS = { added: "+", removed: "−", changed: "~", moved: "↕" };
const OPEN_CHANGES = 4;
const SHOWN_CHANGES = 200;

/**
 * The lines that both texts begin and end with are left out.
 * @param {string} before
 * @param {string} after
 */
function differing(before, after) {
  const [old, fresh] = [before.split("\n"), after.split("\n")];
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  /** @param {number} count */
  const same = (count) => count > 0 && h("p.sub", `${counted(count, "line")} unchanged`);
  /** @param {string[]} lines */
  const middle = (lines) => lines.slice(head, lines.length - tail).join("\n");
  return [same(head), side("del", middle(old)), side("ins", middle(fresh)), same(tail)];
}

/**
 * @param {"del" | "ins"} tag
 * @param {string} text
 */
const side = (tag, text) => text && h(tag, longText(text));

/**
 * @param {View} view
 * @param {Change} one
 * @param {boolean} open
 */
function change(view, one, open) {
  const { part, name } = one;
  const [before, after] = [one.before ?? "", one.after ?? ""];
  const summary = [
    h("span.sign", { "data-change": one.change, title: one.change }, SIGNS[one.change]),
    h("b", part === "message" ? name : `${part} ${name}`),
    h("span.clip", (one.after ?? before).slice(0, 200)),
  ];
  const body = () => [
    one.change === "changed"
      ? differing(before, after)
      : one.change === "moved"
        ? longText(after)
        : [side("del", before), side("ins", after)],
    h(
      "p.sub",
      `${one.change} by `,
      h("a", { href: view.link(one.seq, "event") }, `${one.event} #${one.seq}`),
      one.reason && `: ${one.reason}`,
    ),
  ];
  return folded(".entry.change", summary, body, open);
}

/** @param {View} view */
export async function requestPanel(view) {
  const { call, call_seq: seq } = view.moment;
  if (!call)
    return h(
      "p.aside",
      "No request had been made up to this event. An imported transcript records none.",
    );
  const [request, diff] = await Promise.all([
    view.ask("/requests/{call}", { call }),
    view.ask("/requests/{call}/diff", { call }),
  ]);
  const { messages: sent, tools, ...settings } = request;
  const few = diff.changes.length <= OPEN_CHANGES;
  /** @param {Change[]} list */
  const changes = (list) => list.map((one) => change(view, one, few));
  const hidden = diff.changes.slice(0, -SHOWN_CHANGES);
  return [
    h("h2.row", `Request ${call}`, h("a.seq", { href: view.link(seq, "request") }, `#${seq}`)),
    h(
      "ul.facts",
      h("li", request.model),
      h("li", counted(sent.length, "message")),
      h(
        "li",
        h(
          "a",
          { href: sessionApi(view.name, "/requests/{call}", { call }), target: "_blank" },
          "Exact JSON",
        ),
      ),
    ),
    diff.against
      ? h(
          "section",
          { "aria-label": "Diff" },
          h("h3", `Since request ${diff.against}`),
          hidden.length > 0 &&
            folded(".entry", counted(hidden.length, "earlier change"), () => changes(hidden)),
          changes(diff.changes.slice(-SHOWN_CHANGES)),
          diff.unchanged > 0 &&
            h(
              "p.aside",
              diff.changes.length
                ? `${counted(diff.unchanged, "message")} unchanged.`
                : "Nothing changed.",
            ),
        )
      : h("p.aside", "The first request, so there is none to compare it with."),
    h("h3", "As it was sent"),
    folded(".entry", [h("b", "settings"), h("span.clip", Object.keys(settings).join(", "))], () =>
      fields(settings),
    ),
    tools.length > 0 &&
      folded(
        ".entry",
        [h("b", "tools"), h("span.clip", tools.map((tool) => tool.function.name).join(", "))],
        () => longText(JSON.stringify(tools, null, 2)),
      ),
    messages(view, sent),
  ];
}
