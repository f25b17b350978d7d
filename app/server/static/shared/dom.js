// Builds elements. A string always becomes a text node, so nothing from the log is ever markup.

const SVG = "http://www.w3.org/2000/svg";
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Control characters and direction overrides become visible, as they do in the terminal. */
export const visible = (text) =>
  String(text).replace(HIDDEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : visible(child)));

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag || "div");
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** h("a.link", { href }, "text", child, [more]) */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);
export const s = (selector, ...rest) =>
  build((tag) => document.createElementNS(SVG, tag), selector, rest);

export const percent = (share) => `${(share * 100).toFixed(3)}%`;

/** Leaves alone the children that stay, so that they keep their focus, selection and scroll. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

/** Draws into `element` only when the data differs from last time. */
export function redrawn(element, draw) {
  let last;
  return (...data) => {
    const key = JSON.stringify(data);
    if (key !== last) fill(element, draw(...data));
    last = key;
  };
}

/** A <details> whose body is built when it is first opened. */
export function folded(selector, summary, body, open = false) {
  const element = h(`details${selector}`, { open }, h("summary", summary));
  const build = () => element.children.length === 1 && element.append(h(".body", body()));
  if (open) build();
  else element.addEventListener("toggle", build);
  return element;
}
