// Shows the page that the address names, such as `#host?name=h1`, and keeps it up to date.

import { dropToken, hasToken, keepToken, read } from "./api.js";
import "./map.js";
import { patch } from "./patch.js";

const REFRESH_MS = 10_000;

const byId = (id) => document.getElementById(id);
const page = byId("page");
const scrolled = new Map();
/** The `address` that is on screen, and `when` it was read. */
let shown = null;
let isLive = false;
let latest = 0;
let timer;

function wanted() {
  const address = location.hash.slice(1);
  if (/^[a-z]+(\?|$)/.test(address)) return address;
  // Links that were shared from the first release: `#id=db-7`, `#by=zone&resource=gpu`.
  const query = new URLSearchParams(address);
  if (query.get("id")) return `search?${new URLSearchParams({ q: query.get("id") })}`;
  return query.has("by") || query.has("resource") ? `map?${query}` : "overview";
}

/** `waiting` is what to show meanwhile: "page" in place of the old one, or a "bar" above it. */
async function load(waiting = "") {
  const turn = ++latest;
  const address = wanted();
  clearTimeout(timer);
  if (waiting) showWaiting(waiting);
  if (waiting === "page") showPlace(address);
  const answer = await read(address);
  // The address changes a moment before the event that says so.
  if (turn !== latest || address !== wanted()) return;

  showWaiting("");
  const locked = answer.status === 401 || answer.status === 403;
  if (answer.page) showPage(answer, waiting === "page");
  else if (locked || address !== shown?.address || answer.status === 404) clearPage();
  showTrouble(answer, locked);
  isLive = !locked && !answer.page?.hasAttribute("data-costly");
  timer = setTimeout(refresh, REFRESH_MS);
}

function refresh() {
  if (isLive && !document.hidden && !document.body.dataset.waiting) load();
}

function showWaiting(waiting) {
  document.body.dataset.waiting = waiting;
  byId("loading").textContent = waiting && "Loading…";
}

function showPlace(address) {
  const [name, query] = address.split(/\?(.*)/);
  byId("search").elements.q.value = new URLSearchParams(query).get("q") ?? "";
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
}

function showPage({ page: fresh, address }, hasArrived) {
  if (hasArrived) page.replaceChildren(...fresh.childNodes);
  else patch(page, fresh);
  const heading = page.querySelector("h1");
  if (hasArrived) {
    // An entry that has a state was seen before: the reader came by Back or Forward.
    scrollTo(0, (history.state && scrolled.get(address)) || 0);
    // At first the focus belongs at the top, where the search box is.
    if (latest > 1) heading.focus({ preventScroll: true });
  }
  if (address !== wanted()) showPlace(address);
  if (!history.state || location.hash !== `#${address}`) history.replaceState({}, "", `#${address}`);
  shown = { address, when: new Date() };
  document.title = `${heading.textContent} · ${fresh.dataset.cell} · vm-scheduler`;
  byId("cell").textContent = `cell ${fresh.dataset.cell}`;
  byId("updated").textContent = `Updated ${clock(shown.when)}`;
}

function clearPage() {
  shown = null;
  document.title = "vm-scheduler";
  for (const id of ["page", "updated"]) byId(id).replaceChildren();
}

function showTrouble({ status, detail }, locked) {
  let words = detail ?? "";
  if (status >= 500) {
    const age = shown && ` This is from ${clock(shown.when)}, ${ago(shown.when)} ago.`;
    words = `${detail}. Trying again.${age ?? ""}`;
  }
  byId("trouble").textContent = words;
  byId("trouble").hidden = !words || (locked && !hasToken());
  page.classList.toggle("outdated", Boolean(words));
  byId("sign-out").hidden = locked || !hasToken();
  byId("nothing").hidden = locked || Boolean(shown);
  byId("sign-in").hidden = !locked;
  if (locked) byId("sign-in").elements.token.focus();
}

const clock = (date) => `${date.toISOString().slice(11, 19)} UTC`;

function ago(date) {
  const seconds = Math.round((Date.now() - date) / 1000);
  return seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

function go(form, waiting) {
  const fields = [...new FormData(form)].filter(([, value]) => value);
  history.pushState(null, "", `${form.getAttribute("action")}?${new URLSearchParams(fields)}`);
  load(waiting);
}

byId("search").addEventListener("submit", (event) => go(event.target, "page"));
byId("sign-in").addEventListener("submit", ({ target }) => {
  keepToken(target.elements.token.value.trim());
  target.reset();
  load("page");
});
byId("sign-out").addEventListener("click", () => {
  dropToken();
  location.reload();
});
page.addEventListener("change", (event) => go(event.target.form, "bar"));
addEventListener("submit", (event) => event.preventDefault());
addEventListener("scroll", () => shown && scrolled.set(shown.address, scrollY));
addEventListener("hashchange", () => load("page"));
document.addEventListener("visibilitychange", refresh);
history.scrollRestoration = "manual";
load("page");
