// Pieces that several pages share.

import { h } from "./dom.js";
import { words } from "./format.js";

export const status = (name) => h("span.status", { "data-status": name }, words(name));

export const empty = (title, ...advice) => h(".empty", h("h2", title), advice);

export const command = (text) => h("pre.command", text);

/** A word as a shell needs it. */
export const quoted = (word) =>
  /^[\w.:@/][\w.:@/-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export const sentence = (text) =>
  text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");

export const problem = (error) => h("p.problem", { role: "alert" }, sentence(error.message));

/** Each column is [heading, cell, classes]. */
export function table(label, columns, rows) {
  const head = columns.map(([title, , kind = ""]) => h(`th${kind}`, { scope: "col" }, title));
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, kind = ""]) => h(`td${kind}`, cell(row))),
    );
  return h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", rows.map(line)));
}

/** Buttons of which one is pressed. `choices` maps each value to its label. */
export function choice(label, choices, current, choose) {
  const buttons = Object.entries(choices).map(([value, text]) => {
    const press = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(value);
    };
    const button = h("button", { "aria-pressed": String(value === current), onclick: press }, text);
    return button;
  });
  return h(".choice", { role: "group", "aria-label": label }, buttons);
}

/** A modal. With `action`, a label and a function, it is a form that stays open on an error. */
export function dialog(title, content, action) {
  const complaint = h("div");
  const submit = async (event) => {
    event.preventDefault();
    try {
      await action.run();
      element.close();
    } catch (error) {
      complaint.replaceChildren(problem(error));
    }
  };
  const buttons = h(
    ".buttons",
    h("button", { type: "button", onclick: () => element.close() }, action ? "Cancel" : "Close"),
    action && h("button.primary", action.label),
  );
  const form = h("form", { onsubmit: submit }, h("h2", title), content, complaint, buttons);
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, form);
  document.body.append(element);
  element.showModal();
}
