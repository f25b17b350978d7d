// Numbers and times as people read them. Unknown is never shown as zero.

/** @import { Tokens, Usage } from "#server" */

/** @typedef {number | string} Time Unix milliseconds, or ISO 8601. */

/** @param {number} value */
export const number = (value) => value.toLocaleString("en-US");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");

/** @param {number | null} part */
export function share(part) {
  if (part == null) return "unknown";
  return part >= 0.995 && part < 1 ? ">99%" : `${Math.round(part * 100)}%`;
}

const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @param {number | null} value */
export function compact(value) {
  if (value == null) return "unknown";
  return value < 10_000 ? number(value) : COMPACT.format(value);
}

/** @param {number | null} cost */
export function dollars(cost) {
  if (cost == null) return "unknown";
  if (cost > 0 && cost < 0.0001) return "<$0.0001";
  const digits = cost >= 1 || cost === 0 ? 2 : 4;
  return `$${cost.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {Tokens} usage */
export const promptTokens = (usage) =>
  (usage.input ?? 0) + (usage.cache_read ?? 0) + (usage.cache_write ?? 0);

/** @param {Usage} usage */
export const isReported = (usage) => usage.calls > usage.unreported_calls;

/** @param {Usage} usage */
export const allTokens = (usage) => (isReported(usage) ? promptTokens(usage) + usage.output : null);

/** @param {Usage} usage */
export const tokensOf = (usage) => (usage.calls ? compact(allTokens(usage)) : "–");

/**
 * A plus marks a sum that leaves out calls of unknown cost.
 * @param {Usage} usage
 */
export function costOf(usage) {
  if (!usage.calls) return "–";
  return dollars(usage.cost) + (usage.cost != null && costGaps(usage) ? "+" : "");
}

/** @param {Usage} usage */
export function costGaps({ unreported_calls: unreported, unpriced_calls: unpriced }) {
  const gaps = [
    unreported && `${counted(unreported, "call")} reported no usage`,
    unpriced && `${counted(unpriced, "call")} had no known price`,
  ];
  return gaps.filter(Boolean).join("; ");
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @param {Time} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @param {Time} time */
export const moment = (time) => `${DAY.format(new Date(time))}, ${clock(time)}`;

/** @param {Time | null} time */
export function ago(time) {
  if (time === null) return "unknown";
  const minutes = Math.floor((Date.now() - new Date(time).getTime()) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : DAY.format(new Date(time));
}
