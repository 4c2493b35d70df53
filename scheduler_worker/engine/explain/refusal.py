"""A refusal in words and figures."""

from collections.abc import Sequence

from scheduler_worker.contract.constraints import spell
from scheduler_worker.contract.events import Reason, failure
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.quota import Excess
from scheduler_worker.engine.rules.rule import Stage
from scheduler_worker.engine.state.world import World

_CLOSEST_SHOWN = 3

REASONS = {
    None: Reason.HOSTS_UNAVAILABLE,
    Stage.RULES: Reason.NEVER_FITS,
    Stage.SIZE: Reason.NEVER_FITS,
    Stage.READY: Reason.HOSTS_UNAVAILABLE,
    Stage.ROOM: Reason.NO_CAPACITY,
    Stage.GROUP: Reason.GROUP_RULE,
}


def hosts_refusal(demand: Demand, world: World, verdicts: Verdicts) -> Json:
    """Why no host fits a demand."""
    stage = verdicts.furthest
    if stage is None:
        return failure(Reason.HOSTS_UNAVAILABLE, "There are no hosts yet")
    closest = verdicts.closest(_CLOSEST_SHOWN)
    rule = closest[0]["rule"]
    summary, lead = _headline(stage, rule, demand)
    hosts = ", ".join(f"{near['host']} ({_shortfall(near, rule)})" for near in closest)
    message = f"{lead}; closest {'are' if closest[1:] else 'is'} {hosts}"
    if stage in (Stage.SIZE, Stage.ROOM) and rule in demand.resources:
        message += _scattered(rule, demand, world, verdicts)
    return failure(
        REASONS[stage],
        summary,
        message,
        hosts_total=len(world.fleet.hosts),
        rejected=verdicts.rejected(),
        closest=closest,
    )


def quota_refusal(project: str, excesses: Sequence[Excess], world: World) -> Json:
    figures = "; ".join(
        f"{each.resource} needs {from_milli(each.needed)} more, "
        f"with {from_milli(each.used)} of {from_milli(each.limit)} used"
        for each in excesses
    )
    summary = f"Project {project} is at its quota: {figures}"
    return failure(Reason.QUOTA_EXCEEDED, summary, hosts_total=len(world.fleet.hosts))


def _headline(stage: Stage, rule: str, demand: Demand) -> tuple[str, str]:
    """The summary for a tenant, and the start of the message for an operator."""
    needs = f"needs {from_milli(demand.resources[rule])}" if rule in demand.resources else None
    match stage:
        case Stage.RULES:
            return "No host meets the request's rules", f"No host gets past `{rule}`"
        case Stage.SIZE:
            summary = f"No suitable host could ever give this much {rule}"
            return summary, f"Not enough {rule} on any host, even if empty: {needs}"
        case Stage.READY:
            return (
                "Every suitable host is out of service for now",
                "Every host that would do is cordoned or stale",
            )
        case Stage.ROOM if needs:
            return f"No suitable host has enough {rule} free", f"Not enough {rule}: {needs}"
        case Stage.ROOM:
            return "No suitable host has room now", f"No host has room, because of {rule}"
        case Stage.GROUP:
            summary = f"The group rule `{rule}` forbids every host that has room"
            return summary, summary


def _shortfall(near: Json, main_rule: str) -> str:
    rule, available = near["rule"], near.get("available")
    name = "" if rule == main_rule else f"{rule}: "
    if "blocked_by" in near:
        return f"{name}blocked by {', '.join(near['blocked_by'])}"
    if "unallocated" in near:
        return (
            f"{name}{available} really free, under the minimum of {near['needed']}, "
            f"though {near['unallocated']} is unallocated"
        )
    if "pools_under_min_free" in near:
        return f"{name}{', '.join(near['pools_under_min_free'])} under min_free"
    if "at_most" in near:
        return name + (f"at most {near['at_most']} for one VM" if near["at_most"] else "has none")
    if "has" in near:
        values = (
            f"no {key}" if v is None else f"{key} {spell(v):.80}" for key, v in near["has"].items()
        )
        return f"{name}has {', '.join(values)}"
    return f"{name}{available} free" if "available" in near else rule


def _scattered(resource: str, demand: Demand, world: World, verdicts: Verdicts) -> str:
    """A remark for when the hosts that would otherwise do have enough only between them."""
    column = world.fleet.hosts.column(resource)
    suitable = verdicts.passing_all_but(resource) & column.present
    spare = column.spare()[suitable].tolist()
    if sum(spare) < demand.resources[resource]:
        return ""
    return (
        f"; {from_milli(sum(spare))} {resource} are free in all, "
        f"but at most {from_milli(max(spare))} on one host"
    )
