"""A refusal in words and figures."""

from collections.abc import Sequence

from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.sizes import (
    spell_amount,
    spell_beside,
    spell_exactly,
    spell_share,
    title,
)
from scheduler_worker.engine.explain.outcome import NearMiss, Refusal
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import hardware, resources
from scheduler_worker.engine.rules.quota import Excess
from scheduler_worker.engine.rules.rule import RuleId, Stage
from scheduler_worker.engine.state.world import World

_CLOSEST_SHOWN = 3
_RULES_NAMED = 5

REASONS = {
    None: Reason.HOSTS_UNAVAILABLE,
    Stage.RULES: Reason.NEVER_FITS,
    Stage.SIZE: Reason.NEVER_FITS,
    Stage.READY: Reason.HOSTS_UNAVAILABLE,
    Stage.ROOM: Reason.NO_CAPACITY,
    Stage.GROUP: Reason.GROUP_RULE,
}


def hosts_refusal(demand: Demand, world: World, verdicts: Verdicts) -> Refusal:
    """Why no host fits a demand."""
    stage = verdicts.furthest
    if stage is None:
        return Refusal(Reason.HOSTS_UNAVAILABLE, "There are no hosts yet")
    closest = verdicts.closest(_CLOSEST_SHOWN)
    main = closest[0].rule
    needed = demand.resources[main.subject] if main.filter == resources.FILTER.id else None
    summary, lead = _headline(stage, closest[0].text, needed)
    if main.filter == hardware.FILTER.id:
        text = closest[0].text
        summary, lead = f"No suitable host has enough {text}", f"Not enough {text}"
        if stage == Stage.SIZE:
            summary, lead = f"{summary}, even if empty", f"{lead} on any host, even if empty"
    of_the_site = _site_rules_at_work(demand, verdicts)
    if of_the_site and stage == Stage.RULES:
        summary = f"No host meets both the request's rules and the site's {of_the_site}"
        lead = f"No host that suits the request gets past {of_the_site}"
        main = RuleId("")  # so that each near miss names its own rule
    hosts = ", ".join(f"{near.host} ({_shortfall(near, main)})" for near in closest)
    message = f"{lead}; closest {'are' if closest[1:] else 'is'} {hosts}"
    if needed:
        message += _scattered(main, needed, world, verdicts)
    if of_the_site and stage != Stage.RULES:
        message += f"; other hosts are stopped by {of_the_site}"
    hosts_total = len(world.fleet.hosts)
    return Refusal(REASONS[stage], summary, message, hosts_total, verdicts.funnel(), closest)


def quota_refusal(project: str, excesses: Sequence[Excess], world: World) -> Refusal:
    figures = "; ".join(map(_excess, excesses))
    summary = f"Project {project} is at its quota: {figures}"
    return Refusal(Reason.QUOTA_EXCEEDED, summary, hosts_total=len(world.fleet.hosts))


def _excess(each: Excess) -> str:
    needed = spell_exactly(each.resource, from_milli(each.needed))
    used = spell_share(each.resource, from_milli(each.used), from_milli(each.limit))
    return f"{title(each.resource)} needs {needed} more, with {used} used"


def _headline(stage: Stage, rule: str, needed: int | None) -> tuple[str, str]:
    """The summary for a tenant, and the start of the message for an operator."""
    needs = f"needs {spell_exactly(rule, from_milli(needed))}" if needed else None
    match stage:
        case Stage.RULES:
            return "No host meets the request's rules", f"No host gets past `{rule}`"
        case Stage.SIZE if needs:
            summary = f"No suitable host could ever give this much {rule}"
            return summary, f"Not enough {rule} on any host, even if empty: {needs}"
        case Stage.SIZE:
            return "No suitable host is large enough", f"No host is large enough for `{rule}`"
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


def _site_rules_at_work(demand: Demand, verdicts: Verdicts) -> str:
    """The first few that stopped a host."""
    texts = {rule.text for rule in demand.site_rules}
    found = dict.fromkeys(s.text for s in verdicts.funnel() if s.hosts and s.text in texts)
    return ", ".join(f"`{text}`" for text in list(found)[:_RULES_NAMED])


def _shortfall(near: NearMiss, main: RuleId) -> str:
    if near.detail is None:
        return near.text
    return str(near.detail) if near.rule == main else f"{near.text}: {near.detail}"


def _scattered(rule: RuleId, needed: int, world: World, verdicts: Verdicts) -> str:
    """A remark for when the hosts that would otherwise do have enough only between them."""
    column = world.fleet.hosts.column(rule.subject)
    spare = column.spare()[verdicts.passing_all_but(rule) & column.present].tolist()
    if sum(spare) < needed:
        return ""
    total = spell_amount(rule.subject, from_milli(sum(spare)))
    most = spell_beside(rule.subject, from_milli(max(spare)), from_milli(needed))
    what = f"{total} {rule.subject}" if title(rule.subject) == rule.subject else total
    return f"; {what} are free in all, but at most {most} on one host"
