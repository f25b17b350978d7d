// The slider over every event of the session, under the chart of its context's size.

import { fill, h, percent, s } from "../../shared/dom.js";
import { compact, number } from "../../shared/format.js";
import { icon } from "../../shared/icons.js";

/** @import { Highlight, Outline } from "#server" */
/** @import { IconName } from "../../shared/icons.js" */
/** @import { Part, View } from "./view.js" */

const SIDE = 1000; // of the chart's own coordinates
const SMALLEST_SHARE = 1 / 8; // a context below this share of its window would be a flat line

/**
 * @param {Outline} outline
 * @param {number} head
 * @param {View} view
 */
function chart({ sizes, marks }, head, view) {
  /** @param {number} seq */
  const x = (seq) => (seq - 1) / Math.max(1, head - 1);
  const peak = Math.max(1, ...sizes.map(([, tokens]) => tokens));
  const widest = Math.max(0, ...sizes.map(([, , window]) => window ?? 0));
  const fits = widest > 0 && peak >= widest * SMALLEST_SHARE;
  const top = fits ? Math.max(peak, widest) * 1.04 : peak * 1.3;
  /** @param {number} tokens */
  const y = (tokens) => SIDE * (1 - tokens / top);
  const steps = sizes.map(([seq, tokens]) => `H${SIDE * x(seq)}V${y(tokens)}`).join("");
  const limit = sizes.map(([seq, , window], at) => {
    const from = SIDE * x(seq);
    if (window === sizes[at - 1]?.[2]) return window ? `H${from}` : "";
    return (sizes[at - 1]?.[2] ? `H${from}` : "") + (window ? `M${from} ${y(window)}` : "");
  });
  const window = sizes.at(-1)?.[2];
  /** @param {Highlight} highlight */
  const mark = ({ seq, kind, title }) =>
    h("a.pin", {
      href: view.link(seq, null),
      title,
      tabindex: -1,
      "data-kind": kind,
      style: { left: percent(x(seq)) },
    });
  return [
    s(
      "svg",
      {
        viewBox: `0 0 ${SIDE} ${SIDE}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `Context size, at most ${number(peak)} tokens`,
      },
      s("path.area", { d: `M0 ${SIDE}${steps}H${SIDE}V${SIDE}z` }),
      s("path.line", { d: `M0 ${SIDE}${steps}H${SIDE}` }),
      fits && s("path.limit", { d: limit.join("") + (window ? `H${SIDE}` : "") }),
    ),
    h(
      "span.limit-name",
      window
        ? `window ${compact(window)}${fits ? "" : " ↑"}`
        : `peak ${compact(peak)}, window unknown`,
    ),
    marks.map(mark),
  ];
}

/**
 * @param {View} view
 * @returns {Part}
 */
export function scrubber(view) {
  const slider = h("input", {
    type: "range",
    min: 1,
    "aria-label": "Event",
    oninput: () => view.select(slider.valueAsNumber),
  });
  const plot = h(".context-chart");
  const position = h("output");
  const size = h(".sub");
  /** @type {(name: IconName, label: string, onclick: () => void) => HTMLElement} */
  const button = (name, label, onclick) =>
    h("button.quiet", { "aria-label": label, title: label, onclick }, icon(name));
  const latest = button("latest", "Follow the latest event", () => view.select(null));
  const element = h(
    "section.scrubber",
    { "aria-label": "Scrubber" },
    h(
      ".transport",
      button("back", "Previous event", () => view.select(view.seq - 1)),
      button("forward", "Next event", () => view.select(view.seq + 1)),
      latest,
    ),
    h(".readout", position, size),
    h(".rail", plot, slider),
  );
  /** @type {Outline | undefined} */
  let outline;
  let head = 0;

  function draw() {
    if (view.outline && (outline !== view.outline || head !== view.head)) {
      outline = view.outline;
      head = view.head;
      fill(plot, chart(view.outline, head, view));
    }
    slider.max = String(view.head);
    slider.value = String(view.seq);
    latest.setAttribute("aria-pressed", String(view.following));
    fill(position, h("b", `Event ${number(view.seq)}`), ` of ${number(view.head)}`);
    const known = outline?.sizes.findLast(([seq]) => seq <= view.seq);
    const [, tokens, window] = known ?? [0, 0, null];
    const about = outline?.thinned ? "≈" : "";
    const full = window ? ` (${Math.round((100 * tokens) / window)}%)` : "";
    fill(
      size,
      "Context",
      known && [` ${about}${compact(tokens)}`, h("span.wide", " tokens"), full],
    );
  }

  return { element, draw };
}
