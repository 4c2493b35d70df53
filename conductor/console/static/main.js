// Keeps the page in step with the conductor. What is shown is in the URL, so it can be shared.

import { get, hasToken, keepToken } from "./api.js";
import { showExplanation, showFailures } from "./decisions.js";
import { byId, fill } from "./dom.js";
import { showFleet } from "./fleet.js";

const REFRESH_MS = 10_000;

const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const drawn = new Map();
let latest = 0;
let timer;

function linkTo(change) {
  const kept = Object.entries({ ...view(), ...change }).filter(([, value]) => value);
  return `#${new URLSearchParams(kept)}`;
}

/** Leaving an unchanged part alone keeps the reader's selection, and spares a large fleet. */
function draw(part, data, show) {
  const text = JSON.stringify(data);
  if (drawn.get(part) !== text) show();
  drawn.set(part, text);
}

async function explain(id) {
  try {
    return (await get(`explanations/${encodeURIComponent(id)}`)).items;
  } catch (error) {
    if (error.status === 404 || error.status === 422) return error.message;
    throw error;
  }
}

async function refresh() {
  const turn = ++latest;
  const { id, by, resource = "" } = view();
  clearTimeout(timer);
  const [fleet, failures, found, error] = await Promise.all([
    get("heatmap", { by, resource }),
    get("failures"),
    id && explain(id),
  ]).catch((error) => [null, null, null, error]);
  if (turn !== latest) return;

  showTrouble(error);
  if (error?.wantsToken) return;
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
  if (error) return;
  draw("fleet", [fleet, resource], () => showFleet(fleet, resource));
  draw("failures", [failures, by, resource], () =>
    showFailures(failures.items, (id) => linkTo({ id })),
  );
  draw("explanation", [found, view()], () => id && showExplanation(id, found, linkTo({ id: "" })));
  byId("explanation").hidden = !id;
}

function showTrouble(error) {
  const main = document.querySelector("main");
  const locked = Boolean(error?.wantsToken);
  if (locked || !error) main.hidden = locked;
  main.classList.toggle("outdated", Boolean(error));
  byId("sign-in").hidden = !locked;
  if (locked) byId("sign-in").elements.token.focus();
  byId("trouble").hidden = !error || (locked && !hasToken());
  fill(byId("trouble"), error && `${error.message}${locked ? "" : ". Trying again."}`);
}

function go(change) {
  const before = location.hash;
  location.hash = linkTo(change);
  if (location.hash === before) refresh();
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target.elements);
  });
}

onSubmit("search", ({ subject }) => go({ id: subject.value.trim() }));
onSubmit("sign-in", ({ token }) => {
  keepToken(token.value.trim());
  token.value = "";
  refresh();
});
for (const name of ["by", "resource"]) {
  byId(name).addEventListener("change", (event) => go({ [name]: event.target.value }));
}
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
