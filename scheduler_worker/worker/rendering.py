"""The engine's results as the contract's JSON. Nothing before this knows the wire's form."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from scheduler_worker.contract.abridging import LONGEST_ECHO, abridged
from scheduler_worker.contract.events import FAILED, REQUEST, SELECTED, failure
from scheduler_worker.contract.fields import Json, Record, from_milli
from scheduler_worker.contract.sizes import spell_resources
from scheduler_worker.engine.explain.outcome import (
    FunnelStep,
    Move,
    NearMiss,
    Refusal,
    Remedy,
    Room,
)
from scheduler_worker.engine.placement.choice import Choice
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.rules.rule import RuleId
from scheduler_worker.engine.rules.waste.loss import Spared
from scheduler_worker.engine.state.allocation import Allocation, Site
from scheduler_worker.engine.state.storage import copies
from scheduler_worker.runtime.ids import event_head


def render_event(
    decision: Decision,
    request_id: str | None,
    instance_ids: list[str],
    at: str | None = None,
    *,
    action: str | None,
    cause: str = REQUEST,
) -> Json:
    return {
        **event_head(FAILED if decision.refusal else SELECTED, at),
        "request_id": request_id,
        "instance_ids": instance_ids,
        "project": decision.project,
        "action": action,
        "cause": cause,
        **render_outcome(decision),
        "warnings": list(decision.warnings),
    }


def render_outcome(decision: Decision) -> Json:
    """The fields that are particular to a selection, or to a failure."""
    if decision.refusal:
        return render_refusal(decision.refusal)
    return {"selections": list(map(_selection, decision.choices, decision.allocations))}


def render_refusal(refusal: Refusal) -> Json:
    fields = failure(
        refusal.reason,
        refusal.summary,
        refusal.message,
        hosts_total=refusal.hosts_total,
        rejected=_rejected(refusal.funnel),
        funnel=[_funnel_step(each) for each in refusal.funnel if each.hosts],
        closest=[_near_miss(each) for each in refusal.closest],
        remedies=[_remedy(each) for each in refusal.remedies],
        **({"tried": list(refusal.tried)} if refusal.tried else {}),
    )
    return abridged(fields)


def render_why(body: str, choices: Sequence[Choice]) -> Json:
    """What is stored beside an event, to explain it."""
    if len(body) > LONGEST_ECHO:
        body = json.dumps(abridged(json.loads(body)))
    return {"request": body, "choices": [*map(render_choice, choices)]}


def render_choice(choice: Choice) -> Json:
    """Why an instance got its host, for its explanation."""
    why: Json = {
        "instance_id": choice.instance_id,
        "hosts_total": choice.hosts_total,
        "hosts_fitting": choice.hosts_fitting,
        "constraints": [{"rule": rule.text, "values": seen} for rule, seen in choice.values_seen],
        "best": [{"host": host, "scores": scores} for host, scores in choice.best],
    }
    if choice.site_rules:
        why["rules"] = [rule.text for rule in choice.site_rules]
    if choice.in_own_share:
        why["striped"] = True
    if choice.spared:
        why["spared"] = _spared(choice.spared)
    return abridged(why) if choice.values_seen else why


def render_amounts(milli: Mapping[str, int]) -> Json:
    return {resource: from_milli(amount) for resource, amount in milli.items()}


def render_hardware(site: Site) -> Json:
    """A site's `numa` and `devices`, if it has any."""
    found: Json = {}
    if "numa" in site:
        found["numa"] = [
            {"node": node["node"], "resources": render_amounts(node.get("resources", {}))}
            | {"cpus": [], "emulator_cpus": [], "idle_cpus": [], "page_kb": None}
            | {name: value for name, value in node.items() if name not in ("resources", "emulator")}
            for node in site["numa"]
        ]
    if "devices" in site:
        found["devices"] = [{**d, "amount": from_milli(d["amount"])} for d in site["devices"]]
    return found


def render_move(move: Move) -> Json:
    ends = {"from": move.source, "to": move.destination}
    return {"instance_id": move.instance_id, **ends, "copies": render_amounts(move.copies)}


def _selection(choice: Choice, allocation: Allocation) -> Json:
    found: Json = {
        "instance_id": choice.instance_id,
        "host": choice.site["host"],
        "pools": choice.pools,
    }
    if "numa" in choice.site or "devices" in choice.site:
        found |= render_hardware(choice.site)
    if "target" in allocation:
        found["from_host"] = allocation["site"]["host"]
        found["copies"] = render_amounts(copies(allocation["site"], choice.site))
    elif "tried" in allocation:
        found["from_host"] = allocation["tried"][-1]
    return found


def _spared(spared: Spared) -> Json:
    (nodes, _, milli), vms, lost, mean = spared
    resources = render_amounts(milli)
    kind = spell_resources(resources) + (f", NUMA nodes {nodes}" if nodes else "")
    return {
        "text": f"It spares room for VMs of {kind}, of which the cell runs {vms:,}: "
        f"they lose room for {lost:g} here, and for {mean:g} on the average host",
        "resources": resources,
        "numa_nodes": nodes,
        "vms": vms,
        "room_lost": lost,
        "mean_room_lost": mean,
    }


def _rejected(funnel: Sequence[FunnelStep]) -> list[Json]:
    """One entry for each rule, however many stages it is checked in."""
    hosts: Counter[tuple[RuleId, str]] = Counter()
    for step in funnel:
        hosts[step.rule, step.text] += step.hosts
    return [{"rule": text, "hosts": count} for (_, text), count in hosts.items() if count]


def _funnel_step(step: FunnelStep) -> Json:
    return {"rule": step.text, "stage": step.stage.name.lower(), "hosts": step.hosts}


def _near_miss(near: NearMiss) -> Json:
    fields = vars(near.detail).items() if near.detail else ()
    return {"host": near.host, "rule": near.text, **{k: v for k, v in fields if k[0] != "_"}}


def _remedy(remedy: Remedy) -> Json:
    if isinstance(room := remedy.value, Room):
        change = {remedy.change.value: list(map(render_move, room.moves))}
        return {"text": remedy.text, "change": change, "reserve_on": list(room.hosts)}
    value = remedy.value.to_json() if isinstance(remedy.value, Record) else remedy.value
    return {"text": remedy.text, "change": {remedy.change.value: value}}
