// Building elements. A string always becomes a text node, so no name or message can be markup.

export const byId = (id) => document.getElementById(id);

/** `el("p.quiet", "text", child)`. Arrays are flattened, and null and false are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

export function table(headings, rows) {
  const line = (tag, cells) => el("tr", cells.map((cell) => el(tag, cell)));
  return el("table", line("th", headings), rows.map((row) => line("td", row)));
}

/** A box as wide as a share of its parent. */
export function bar(selector, share) {
  const box = el(selector);
  box.style.width = `${100 * Math.min(share, 1)}%`;
  return box;
}

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const MOMENTS = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const number = (value) => NUMBERS.format(value);
export const moment = (time) => MOMENTS.format(new Date(time));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function subjectOf(event) {
  const [first, ...others] = event.instance_ids.filter((id) => id !== null);
  const name = first ?? event.request_id ?? "An unreadable request";
  return others.length ? `${name} and ${number(others.length)} more` : name;
}
