// Keyboard shortcuts, and the list of them.

import { h } from "./dom.js";
import { dialog } from "./parts.js";

const SHORTCUTS = [
  [["/"], "Search the sessions"],
  [["j", "k"], "Next or previous session; in a session, event, skipping deltas"],
  [["→", "←"], "Next or previous event, deltas included"],
  [["n", "p"], "Next or previous failure, repair or compaction"],
  [["Home", "End"], "First event, or follow the latest"],
  [["1", "2", "3", "4"], "Explain, Event, Context, Request"],
  [["?"], "This list"],
];

export function showKeys() {
  const row = ([keys, does]) => [
    h(
      "dt",
      keys.map((key) => h("kbd", key)),
    ),
    h("dd", does),
  ];
  dialog("Keyboard shortcuts", h("dl.shortcuts", SHORTCUTS.map(row)));
}

export function onKeys(actions, signal) {
  const press = (event) => {
    const busy = event.target.closest("input:not([type=range]), select, dialog");
    if (busy || event.defaultPrevented || event.metaKey || event.ctrlKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  };
  addEventListener("keydown", press, { signal });
}
