// The totals, and the heat map with a square for each host.

import { bar, byId, counted, el, fill, number } from "./dom.js";

const STATES = { r: "ready", c: "cordoned", s: "stale" };
const ABSENT = -1;
const OVERFULL = 101;
/** The least percentage of each colour, its class, and its words in the legend. */
const BANDS = [
  [ABSENT, "absent", "has none"],
  [0, "use-0", "under 25%"],
  [25, "use-25", "25–49%"],
  [50, "use-50", "50–74%"],
  [75, "use-75", "75–89%"],
  [90, "use-90", "90–100%"],
  [OVERFULL, "overfull", "overfull"],
];
const RESOURCES_SHOWN = 5;
const DENSE_FROM = 1500;
const WIDE_FROM = 120;
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SIZES = ["MiB", "GiB", "TiB", "PiB", "EiB"];
const COUNTED_IN = new Map([["memory_mb", "MiB"], ["disk_gb", "GiB"]]);

export function showFleet(fleet, resource) {
  const states = fleet.groups.map((group) => group.states).join("");
  const names = fleet.resources.map((each) => each.name);
  fill(byId("cell"), `cell ${fleet.cell}`);
  fill(byId("totals"), hostsTile(states), fleet.resources.slice(0, RESOURCES_SHOWN).map(useTile));
  offer(byId("by"), ["host", ...fleet.attributes], fleet.by);
  offer(byId("resource"), ["", ...names], resource, "fullest resource");

  const key = (name, words) => el("span", el(`i.${name}`), words);
  fill(
    byId("legend"),
    BANDS.map(([, name, words]) => key(name, words)),
    ["cordoned", "stale"].map((state) => key(state, state)),
  );
  byId("heatmap").classList.toggle("dense", states.length >= DENSE_FROM);
  fill(
    byId("heatmap"),
    fleet.groups.map((group) => domain(group, fleet.by)),
    !states && el("p.quiet", "There are no hosts yet. Add some with conductor import."),
  );
}

function hostsTile(states) {
  const count = (letter) => states.split(letter).length - 1;
  return tile(
    "hosts ready",
    `${number(count("r"))} of ${number(states.length)}`,
    count("r") / (states.length || 1),
    `${number(count("c"))} cordoned, ${number(count("s"))} stale`,
  );
}

function useTile({ name, used, capacity }) {
  const share = capacity ? used / capacity : 0;
  return tile(name, `${Math.round(100 * share)}%`, share, `${part(name, used, capacity)} allocated`);
}

/** "33.5 of 60 TiB" for the resources whose unit is known, and else "7.52K of 15.4K". */
function part(name, used, capacity) {
  const sizes = COUNTED_IN.has(name) ? SIZES.slice(SIZES.indexOf(COUNTED_IN.get(name))) : [];
  const power = Math.max(0, sizes.findLastIndex((_, power) => capacity >= 1024 ** power));
  const short = (amount) => SHORT.format(amount / 1024 ** power);
  return `${short(used)} of ${short(capacity)} ${sizes[power] ?? ""}`.trim();
}

function tile(label, figure, share, note) {
  const meter = el("div.meter", bar("div", share));
  return el("div.card", el("div.quiet", label), el("strong", figure), meter, el("small", note));
}

function offer(select, values, chosen, blank) {
  const wanted = [...new Set([...values, chosen])];
  // Replacing the options would close a list that someone has open.
  if (String(wanted) !== String([...select.options].map((option) => option.value))) {
    fill(select, wanted.map((value) => new Option(value || blank, value)));
  }
  select.value = chosen;
}

function domain(group, by) {
  const squares = group.hosts.map((host, index) => {
    const state = STATES[group.states[index]];
    const use = group.use[index];
    const square = document.createElement("i");
    square.className = state === "ready" ? BANDS.findLast(([least]) => use >= least)[1] : state;
    square.title = `${host}: ${state}, ${spoken(use)}`;
    return square;
  });
  const name = group.name ?? (by === "host" ? "all hosts" : `no ${by}`);
  const heading = el("h3", el("span", name), el("small", counted(squares.length, "host")));
  const box = el("div.domain", heading, el("div.hosts", squares));
  box.classList.toggle("wide", squares.length >= WIDE_FROM);
  return box;
}

function spoken(use) {
  if (use === ABSENT) return "has none of its own";
  return use === OVERFULL ? "overfull" : `${use}% allocated`;
}
