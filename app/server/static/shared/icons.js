// Small line icons. Each kind of highlight has a shape of its own, so colour is never the only cue.

import { s } from "./dom.js";

const PATHS = {
  failure: "M4.5 4.5l7 7m0-7l-7 7",
  recovery: "M12.8 8.6a4.9 4.9 0 1 1-1.6-4.2M11.8 1.8v3h-3",
  repair: "M3 13l5.2-5.2M10.6 2.6a3 3 0 1 0 2.8 2.8l-1.9 1-1.9-1.9z",
  compaction: "M3 8h10M5.5 2.8L8 5.3l2.5-2.5M5.5 13.2L8 10.7l2.5 2.5",
  approval: "M8 2l5 1.8v4c0 3-2.2 5-5 6.2-2.8-1.2-5-3.2-5-6.2v-4z",
  note: "M8 7.5v4M8 4.6v.1",
  check: "M3.5 8.5l3 3 6-7",
  back: "M10 3.5L5.5 8l4.5 4.5",
  forward: "M6 3.5L10.5 8 6 12.5",
  latest: "M4 3.5L8.5 8 4 12.5M12 3.5v9",
  fork: "M5 14V2m0 8c0-3 6-1.5 6-5V2",
  abort: "M4.5 4.5h7v7h-7z",
  theme: "M13.3 9.6A5.6 5.6 0 0 1 6.4 2.7a5.6 5.6 0 1 0 6.9 6.9z",
  keys: "M1.5 4h13v8h-13zM5 9.5h6M4.5 6.5h.1m3.4 0h.1m3.4 0h.1",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  s("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, s("path", { d: PATHS[name] }));
