// Cost and tokens: totals, over time, by model, on failures and on cache misses.

import { address, coalesced, get, sessionLink } from "../../shared/api.js";
import { fill, h } from "../../shared/dom.js";
import * as format from "../../shared/format.js";
import { choice, command, empty, problem, table } from "../../shared/parts.js";
import { required } from "../../shared/required.js";
import { bars, series, startOf, swatch } from "./bars.js";

/** @import { CacheMiss, CacheSummary, CauseRow, UsageRow } from "#server" */
/** @import { Child } from "../../shared/dom.js" */
/** @import { Column } from "../../shared/parts.js" */
/** @import { PageContext } from "../context.js" */

const { compact, costGaps, costOf, counted, dollars, number, share, tokensOf, words } = format;
const { allTokens, isReported, promptTokens } = format;
const RANGES = { "7d": "7 days", "30d": "30 days", "": "All time" };
const MOST_DAYS = 92; // beyond which the charts go by month
const SHOWN_SESSIONS = 8;

/** @type {(label: string, value: string, note: Child) => HTMLElement} */
const tile = (label, value, note) =>
  h(".tile", h("h2", label), h("strong", value), h(".sub", note));

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
const section = (title, ...content) => h("section.card", h("h2", title), content);

/** @param {UsageRow} row */
const failedCost = (row) =>
  dollars(row.failed_calls ? row.failed_cost : 0) +
  (row.failed_cost != null && row.failed_calls_without_cost ? "+" : "");

/** @param {UsageRow} all */
function tiles(all) {
  const uncosted = all.failed_calls_without_cost;
  const failed = `${counted(all.failed_calls, "failed call")}${uncosted ? `, ${number(uncosted)} of unknown cost` : ""}`;
  const split = `${compact(promptTokens(all))} in, ${compact(all.output)} out`;
  return h(
    ".tiles",
    tile("Cost", costOf(all), costGaps(all) || counted(all.calls, "call")),
    tile("Tokens", tokensOf(all), isReported(all) && split),
    tile(
      "Read from the cache",
      share(all.cache_hit_rate),
      isReported(all) && `${compact(all.cache_read)} prompt tokens`,
    ),
    tile("Spent on failures", failedCost(all), failed),
  );
}

/**
 * @param {Column<UsageRow>} name
 * @returns {Column<UsageRow>[]}
 */
function figures(name) {
  /** @type {(field: "input" | "output" | "cache_read" | "cache_write") => (row: UsageRow) => string} */
  const known = (field) => (row) => compact(isReported(row) ? row[field] : null);
  return [
    name,
    ["Calls", (row) => number(row.calls), ".number"],
    ["Input", known("input"), ".number.wide"],
    ["Output", known("output"), ".number.wide"],
    ["Cache read", known("cache_read"), ".number.wide"],
    ["Cache write", known("cache_write"), ".number.wide"],
    ["Failed", (row) => (row.failed_calls ? number(row.failed_calls) : "–"), ".number"],
    ["On failures", (row) => (row.failed_calls ? failedCost(row) : "–"), ".number.wide"],
    ["Cost", (row) => h("b", { title: costGaps(row) }, costOf(row)), ".number"],
  ];
}

/** @param {CacheSummary} report */
function cacheMisses(report) {
  if (!report.count)
    return h("p.aside", "No call paid again for tokens that the cache could have held.");
  /** @type {Column<CauseRow | CacheMiss>[]} */
  const loss = [
    ["Tokens", (row) => compact(row.missed_tokens), ".number"],
    ["Extra cost", (row) => dollars(row.extra_cost), ".number"],
  ];
  /** @type {Column<CauseRow>} */
  const cause = ["Cause", (row) => words(row.cause), ".grow"];
  /** @type {Column<CauseRow>} */
  const misses = ["Misses", (row) => number(row.misses), ".number"];
  /** @param {CacheMiss} row */
  const call = (row) => [
    h(
      "a.cover.clip",
      { href: sessionLink(row.session, row.seq) },
      `${row.session}, event ${row.seq}`,
    ),
    h(".sub.clip", row.detail),
  ];
  return h(
    ".halves",
    h("div", table("Cache misses by cause", [cause, misses, ...loss], report.causes)),
    h("div", table("Largest cache misses", [["Largest", call, ".grow"], ...loss], report.largest)),
  );
}

/** @param {PageContext} context */
export function usagePage({ main, query, signal, fail }) {
  let since = Object.keys(RANGES).find((range) => range === query.get("since")) ?? "";
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  /** @param {string} by */
  const usage = (by) => get("/api/usage", { since, timezone, by }, signal);
  const body = h(".stack", h("p.aside.loading", "Adding up…"));

  const load = coalesced(async () => {
    const [models, sessions, days] = await Promise.all(
      ["model", "session", "day,model"].map(usage),
    );
    if (!models.total.calls) {
      const advice = since
        ? h("p", "Try a longer time.")
        : [
            h("p", "Every model call is counted here. This run needs no key:"),
            command("turnlog demo"),
          ];
      return fill(body, h(".card", empty("No model calls", advice)));
    }
    const length = startOf(days.rows.at(-1), "day") - startOf(days.rows[0], "day");
    const period = length > MOST_DAYS * 86_400_000 ? "month" : "day";
    const { rows } = period === "day" ? days : await usage("month,model");
    const seriesOf = series(models.rows.map((row) => row.model));
    /** @param {UsageRow} row */
    const model = (row) => h(".row", swatch(seriesOf(row.model)), h(".clip", row.model));
    /** @param {UsageRow} row */
    const session = (row) =>
      h("a.cover.clip", { href: sessionLink(required(row.session)) }, row.session);
    const cache = h("div", h("p.aside", "Looking for misses…"));
    fill(
      body,
      tiles(models.overall),
      h(
        ".halves",
        section(
          `Cost by ${period}`,
          bars(rows, period, seriesOf, (row) => row.cost, dollars),
        ),
        section(`Tokens by ${period}`, bars(rows, period, seriesOf, allTokens, compact)),
      ),
      section("By model", table("By model", figures(["Model", model, ".grow"]), models.rows)),
      section(
        "Costliest sessions",
        table(
          "By session",
          figures(["Session", session, ".grow"]),
          sessions.rows.slice(0, SHOWN_SESSIONS),
        ),
      ),
      section("Cache misses", cache),
    );
    get("/api/cache", { since, timezone }, signal)
      .then(cacheMisses, problem)
      .then((content) => fill(cache, content));
  }, fail);

  const range = choice("Time", RANGES, since, (chosen) => {
    since = chosen;
    history.replaceState(null, "", address("/usage", { since }));
    load();
  });
  fill(main, h(".page", h(".heading", h("h1", "Usage"), range), body));
  load();
}
