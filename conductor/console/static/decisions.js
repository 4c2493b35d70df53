// Recent failures, and each stored decision as a funnel from all hosts to the outcome.

import { bar, byId, counted, el, fill, moment, number, subjectOf, table } from "./dom.js";

const CHOICES_SHOWN = 10;

export function showFailures(events, linkTo) {
  const entry = (event) => {
    const link = el(
      "a.failure",
      el("div.heading", el("b", subjectOf(event)), el("span.badge.refused", event.reason)),
      el("p", event.message),
      el("small", [moment(event.time), event.project].filter(Boolean).join(" · ")),
    );
    const id = event.request_id ?? event.instance_ids.find(Boolean);
    if (id) link.href = linkTo(id);
    return link;
  };
  const none = el("p.quiet", "None among the latest events.");
  fill(byId("failures"), events.length ? events.map(entry) : none);
}

/** `found` is the decisions, oldest first, or else the words for why there are none. */
export function showExplanation(id, found, closeLink) {
  const close = Object.assign(el("a", "Close"), { href: closeLink });
  const body =
    typeof found === "string"
      ? el("p.quiet", found)
      : found.toReversed().map((each) => decision(each, id));
  fill(byId("explanation"), el("div.heading", el("h2", id), close), body);
}

function decision({ outcome, request, choices }, id) {
  const amounts = Object.entries(request?.resources ?? {});
  const asked = [
    moment(outcome.time),
    outcome.project && `project ${outcome.project}`,
    request?.action,
    amounts.map(([name, amount]) => `${name} ${number(amount)}`).join(", "),
  ];
  return el(
    "article",
    el("small", asked.filter(Boolean).join(" · ")),
    account(outcome, choices, id),
    outcome.warnings.map((warning) => el("p.note", el("b", "Warning: "), warning)),
  );
}

function account(outcome, choices, id) {
  if (outcome.type === "allocation.expired") {
    return verdict("waiting", "expired", `Not confirmed in time, and lost ${outcome.host}`);
  }
  if (outcome.type === "audit.repaired") {
    return verdict("waiting", "released", "An audit released it: its host did not report it");
  }
  if (outcome.type !== "placement.selected") return refusal(outcome);
  const all = outcome.selections.map((selection, index) => [selection, choices[index]]);
  const own = all.filter(([selection]) => selection.instance_id === id);
  const wanted = own.length ? own : all;
  const more = wanted.length - CHOICES_SHOWN;
  return [
    wanted.slice(0, CHOICES_SHOWN).map((pair) => placement(...pair)),
    more > 0 && el("p.quiet", `And ${number(more)} more: search for one by its instance ID.`),
  ];
}

function placement({ instance_id, host, pools }, choice) {
  const drawn = Object.entries(pools).map(([resource, pool]) => `, ${resource} from ${pool}`);
  const headline = verdict("placed", "placed", `${instance_id} on ${host}${drawn.join("")}`);
  if (!choice) return headline;
  const weighers = Object.keys(choice.best[0].scores);
  const scores = (each) => [each.host, ...weighers.map((name) => each.scores[name].toFixed(3))];
  const constraints = choice.constraints.map((each) => [each.rule, attributes(each.values)]);
  return [
    headline,
    funnel(choice.hosts_total, [
      { rule: "rules and room", hosts: choice.hosts_total - choice.hosts_fitting },
      { rule: "ranking", hosts: choice.hosts_fitting - 1, chosen: true },
    ]),
    table(["Best hosts", ...weighers.map((name) => `${name} score`)], choice.best.map(scores)),
    constraints.length > 0 && table(["Constraint", `${host} has`], constraints),
    choice.striped && el("p.quiet", "Workers were racing, so this one preferred its own hosts."),
  ];
}

function refusal({ type, reason, message, hosts_total, rejected, funnel: steps = rejected, closest, remedies }) {
  const named = (step) => (step.stage === "size" ? { ...step, rule: `${step.rule} (host too small)` } : step);
  const waiting = type === "placement.waiting";
  const near = (each) => [each.host, each.rule, spell(each.needed), available(each)];
  return [
    verdict(waiting ? "waiting" : "refused", waiting ? `waiting: ${reason}` : reason, message),
    steps.length > 0 && funnel(hosts_total, steps.map(named)),
    closest.length > 0 && table(["Closest", "Rule", "Needed", "Available"], closest.map(near)),
    remedies.map((remedy) => el("p.note", el("b", "Remedy: "), remedy.text)),
  ];
}

const verdict = (kind, badge, words) => el("p.verdict", el(`span.badge.${kind}`, badge), words);

/** Each step draws the hosts that are left, between the two halves of those that it stopped. */
function funnel(total, steps) {
  const row = (label, left, stopped, chosen) => {
    const side = () => stopped > 0 && bar("div.stopped", stopped / total / 2);
    const kept = left > 0 && bar("div.kept", left / total);
    return el(
      chosen ? "li.ranked" : "li",
      el("span.rule", label),
      el("div.track", side(), kept, side()),
      el("span.lost", stopped > 0 && `−${number(stopped)}`),
      el("b.left", counted(left, "host")),
    );
  };
  let left = total;
  const rows = steps.map(({ rule, hosts, chosen }) => row(rule, (left -= hosts), hosts, chosen));
  return el("ol.funnel", row("the fleet", total, 0), rows);
}

function available(near) {
  if (near.blocked_by?.length) return `blocked by ${near.blocked_by.join(", ")}`;
  return near.has ? attributes(near.has) : spell(near.available);
}

function attributes(values) {
  const one = ([name, value]) => (value === null ? `no ${name}` : `${name} = ${spell(value)}`);
  return Object.entries(values).map(one).join(", ");
}

const spell = (value) => (typeof value === "number" ? number(value) : [value].flat().join(", "));
