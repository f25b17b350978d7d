// The little Markdown that makes a reply easier to read: code, bold and headings.
// Links, images and HTML stay as they were written.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

const FENCE = /^```.*\n([\s\S]*?)(?:^```[ \t]*$\n?|(?![\s\S]))/m;
const INLINE = /`([^`\n]{1,200})`|\*\*([^*\n]{1,200})\*\*|^#{1,4} (.+)/gm;

/**
 * @param {string} text
 * @returns {Child[]}
 */
function inline(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, code, bold, heading] = found;
    parts.push(
      text.slice(end, found.index),
      code ? h("code", code) : h("b", bold ? inline(bold) : heading),
    );
    end = found.index + whole.length;
  }
  return [...parts, text.slice(end)];
}

/** @param {string} text */
export const prose = (text) =>
  text.split(FENCE).map((part, at) => (at % 2 ? h("pre", part) : inline(part)));
