// Shows JSON values as names and text, with line breaks as they are and not as escapes.

import { fill, h } from "./dom.js";
import { counted } from "./format.js";

const DEEPEST = 5;
const LONGEST = 20_000;
const BESIDE_NAME = 120; // characters; a longer text goes under its name

/** @param {unknown} value */
const isNested = (value) => typeof value === "object" && value !== null;

/** @param {unknown} value */
function kindOf(value) {
  if (typeof value === "string" && value.length > BESIDE_NAME) return ".long";
  return isNested(value) && Object.keys(value).length ? ".nested" : "div";
}

/** @param {string} text */
export function longText(text) {
  const element = h("pre", text.slice(0, LONGEST));
  const rest = `Show ${counted(text.length - LONGEST, "more character")}`;
  if (text.length > LONGEST)
    element.append(h("button.more", { onclick: () => fill(element, text) }, rest));
  return element;
}

/**
 * @param {unknown} value
 * @returns {HTMLElement}
 */
export function fields(value, depth = 0) {
  if (typeof value === "string") return longText(value);
  const flat = !isNested(value) || !Object.keys(value).length || depth === DEEPEST;
  if (flat || (Array.isArray(value) && !value.some(isNested)))
    return h("pre", JSON.stringify(value));
  /** @param {[string, unknown]} entry */
  const row = ([name, inner]) => h(kindOf(inner), h("dt", name), h("dd", fields(inner, depth + 1)));
  return h("dl.fields", Object.entries(value).map(row));
}

/**
 * Null unless the text is a JSON object that a browser reads without changing a number.
 * @param {string} text
 * @returns {Record<string, unknown> | null}
 */
export function parsedArguments(text) {
  try {
    const value = JSON.parse(text, (_, inner) => {
      if (typeof inner === "number" && Math.abs(inner) > Number.MAX_SAFE_INTEGER)
        throw new RangeError();
      return inner;
    });
    return value?.constructor === Object ? value : null;
  } catch {
    return null;
  }
}

/** @param {string} text */
export const toolArguments = (text) => fields(parsedArguments(text) ?? text);
