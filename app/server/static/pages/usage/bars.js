// A bar for each day or month, stacked by model.

import { h, percent } from "../../shared/dom.js";
import { required } from "../../shared/required.js";

/** @import { UsageRow } from "#server" */

/** @typedef {"day" | "month"} Period */
/** @typedef {UsageRow["model"]} Model */

const COLOURS = 6; // the last is shared by all further models
const FEWEST_BARS = 7;

/** @type {(models: Model[]) => (model: Model) => number} */
export const series = (models) => (model) => Math.min(models.indexOf(model), COLOURS - 1);

/** @param {number} index */
export const swatch = (index) => h("span.swatch", { "data-series": index });

/**
 * When the row's period begins, in Unix milliseconds.
 * @param {UsageRow | undefined} row
 * @param {Period} period
 */
export const startOf = (row, period) => Date.parse(required(row?.[period]));

/**
 * Every period up to the last row's, so that one with no calls is a gap.
 * @param {UsageRow[]} rows
 * @param {Period} period
 */
function periods(rows, period) {
  const first = startOf(rows[0], period);
  const date = new Date(startOf(rows.at(-1), period));
  const found = [];
  while (date.getTime() >= first || found.length < FEWEST_BARS) {
    found.unshift(date.toISOString().slice(0, period === "day" ? 10 : 7));
    if (period === "day") date.setUTCDate(date.getUTCDate() - 1);
    else date.setUTCMonth(date.getUTCMonth() - 1);
  }
  return found;
}

/** @param {number} value */
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {UsageRow[]} rows
 * @param {Period} period
 * @param {(model: Model) => number} seriesOf
 * @param {(row: UsageRow) => number | null} value
 * @param {(value: number | null) => string} label
 */
export function bars(rows, period, seriesOf, value, label) {
  const grouped = Map.groupBy(rows, (row) => row[period]);
  /** @param {UsageRow[]} some */
  const sum = (some) => some.reduce((total, row) => total + (value(row) ?? 0), 0);
  const most = Math.max(...[...grouped.values()].map(sum));
  if (!most) return h("p.aside", "Nothing to draw: every figure is unknown or zero.");
  const top = roundedUp(most);
  const keys = periods(rows, period);
  /** @type {Intl.DateTimeFormatOptions} */
  const parts =
    period === "day" ? { month: "short", day: "numeric" } : { month: "short", year: "numeric" };
  /** @param {string} key */
  const name = (key) => new Date(key).toLocaleDateString(undefined, { ...parts, timeZone: "UTC" });
  /** @param {UsageRow} row */
  const piece = (row) =>
    h("div", {
      "data-series": seriesOf(row.model),
      style: { height: percent((value(row) ?? 0) / top) },
    });
  const every = Math.ceil(keys.length / 4);
  /** @type {(key: string, at: number) => HTMLElement} */
  const bar = (key, at) => {
    const some = (grouped.get(key) ?? []).sort((a, b) => seriesOf(a.model) - seriesOf(b.model));
    const title = [name(key), ...some.map((row) => `${row.model}: ${label(value(row))}`)].join(
      "\n",
    );
    const named = (keys.length - 1 - at) % every === 0;
    return h(".bar", { title, role: "img" }, some.map(piece), named && h("span", name(key)));
  };
  return h(
    ".bars",
    h(
      ".scale",
      [top, top / 2, 0].map((tick) => h("span", label(tick))),
    ),
    h(".plot", keys.map(bar)),
  );
}
