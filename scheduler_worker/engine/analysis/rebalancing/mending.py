"""Mending what stands broken: overfull hosts, then groups, then the rules that bind a VM."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

from scheduler_worker.contract.events import Reason
from scheduler_worker.engine.analysis.clearing import Clearing, Lack, for_the_sake_of
from scheduler_worker.engine.analysis.mover import Mover, Unit, because
from scheduler_worker.engine.analysis.steps import Step, bound_together, try_move
from scheduler_worker.engine.analysis.violations import violations_of
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import GroupRule, GroupState, group_key
from scheduler_worker.engine.state.hardware.counters import spoken
from scheduler_worker.engine.state.reservations import kept

_MOST_EXPLAINED = 100


class _Option(NamedTuple):
    unit: Unit
    within: Mask


class _Breach(NamedTuple):
    text: str
    options: list[_Option]
    """Any one of these moves would lessen it. The best comes first."""


def mend(mover: Mover, hosts: Mask) -> Iterator[list[Step]]:
    fleet = mover.world.fleet
    # One budget serves all the searches for room, since a new rule can strand any number of VMs.
    clearing = Clearing(mover, Budget(fleet), hosts)
    for host, text, excess in _overfull(mover, hosts):
        for each in (Clearing(mover, Budget(fleet), hosts, depth=0, strategy=None), clearing):
            if steps := each.clear(host, excess):
                yield [for_the_sake_of(text, step) for step in steps]
    for breaches in _broken(mover, hosts):
        for breach in breaches:
            if not (steps := _lessen(breach, clearing)):
                break
            yield steps


def unmended(mover: Mover, hosts: Mask) -> Iterator[Step]:
    """What is still broken, and why the first move that would help cannot be made."""
    found = [(text, _cheapest(host, over, mover)) for host, text, over in _overfull(mover, hosts)]
    for breaches in _broken(mover, hosts):
        if breach := next(breaches, None):
            found.append((breach.text, breach.options[0].unit))
    for number, (text, unit) in enumerate(found):
        refusal = _refusal(unit, mover) if number < _MOST_EXPLAINED else None
        refusal = refusal or Refusal(Reason.NO_CAPACITY, "No move among these hosts mends that")
        yield Step(unit, [], replace(refusal, details=f"{text}. {refusal.message}"))


def _lessen(breach: _Breach, clearing: Clearing) -> list[Step]:
    mover = clearing.mover
    options = [each for each in breach.options if not any(map(mover.why_not, each.unit))]
    for unit, within in options:
        if step := mover.move(mover.demands(unit), within):
            return [because(breach.text, step)]
    for unit, within in options:
        if steps := clearing.move(unit, within):
            return [for_the_sake_of(breach.text, step) for step in steps]
    return []


def _overfull(mover: Mover, hosts: Mask) -> Iterator[tuple[str, str, Lack]]:
    fleet = mover.world.fleet
    for host in compress(fleet.hosts.names, hosts.tolist()):
        if over := _excess(host, fleet):
            text = f"{host} is overfull in {' and '.join(map(spoken, sorted(over)))}"
            yield host, text, partial(_excess, host, fleet)


def _excess(host: str, fleet: Fleet) -> dict[str, int]:
    """Room that is kept for a waiting request makes no host overfull."""
    used = fleet.hosts.used_by(host)
    stocks = ((name, amount, fleet.hosts.stock(host, name)) for name, amount in used.items())
    limited = [
        (name, amount, stock.capacity) for name, amount, stock in stocks if stock.is_enforced
    ]
    return {
        counter: excess
        for counter, amount, limit in (*limited, *fleet.hardware.overfull(host))
        if amount > limit and (excess := amount - used.get(kept(counter), 0) - limit) > 0
    }


def _broken(mover: Mover, hosts: Mask) -> Iterator[Iterator[_Breach]]:
    """For each group and each VM, how it stands broken, anew after each move until it is not."""
    world, rows = mover.world, mover.world.fleet.hosts.rows
    names = sorted(
        name
        for name in mover.task.residents
        if (row := rows.get(mover.host_of(name))) is not None and hosts[row]
    )
    keys = {
        group_key(world.instances[name]["project"], member["name"])
        for name in names
        for member in world.instances[name].get("groups", ())
    }
    for key in sorted(keys):
        if rule := world.groups[key].rule:
            yield _of_group(key, world.groups[key], rule, mover, hosts)
    for name in names:
        allocation = world.instances[name]
        if world.policy.rulebook.rules or "rules" in allocation or "groups" in allocation:
            yield _of_vm(name, mover, hosts)


def _of_group(
    key: str, group: GroupState, rule: GroupRule, mover: Mover, hosts: Mask
) -> Iterator[_Breach]:
    world, policy = mover.world, POLICIES[rule.policy]
    while fault := policy.breach(group, rule):
        scope, options = world.fleet.scope(rule.scope), []
        for members, into in policy.mends(group, rule):
            if all(name in world.instances for name in members):
                left = {domain for name in members for domain in group.members[name]}
                domains = ~scope.among(left) if into is None else scope.among([into])
                options += _options(sorted(members), hosts & scope.to_hosts(domains), mover)
        if not options:
            return
        options.sort(key=lambda each: (mover.cost(each.unit), each.unit))
        yield _Breach(f"group {key.partition('/')[2]} is broken: {fault}", options)


def _of_vm(name: str, mover: Mover, hosts: Mask) -> Iterator[_Breach]:
    allocation = mover.world.instances[name]
    faults = [each.detail for each in violations_of(name, mover.world)]
    faults += [
        f"is on a host with no single {member['scope']} for group {member['name']}"
        for member in allocation.get("groups", ())
        if POLICIES[member["policy"]].is_hard
        and member["name"] not in allocation["site"].get("domains", ())
    ]
    if faults:
        yield _Breach(f"{name} {faults[0]}", _options([name], hosts, mover))


def _options(members: Unit, within: Mask, mover: Mover) -> list[_Option]:
    """Alone; or, since affinity may hold them back, with all that it binds to them."""
    whole = bound_together(members, mover.world)
    return [_Option(unit, within) for unit in (members, whole)[: 1 + (whole != members)]]


def _cheapest(host: str, excess: Lack, mover: Mover) -> Unit:
    over = excess().keys()
    units = [[name] for name in mover.residents(host) if over & mover.size([name]).keys()]
    return min(units, key=lambda u: (bool(mover.why_not(u[0])), mover.cost(u)), default=[])


def _refusal(unit: Unit, mover: Mover) -> Refusal | None:
    for name in unit:
        if why := mover.why_not(name):
            return Refusal(Reason.INVALID_REQUEST, f"{name} {why}")
    with mover.world.trial():
        return try_move(unit, mover.task, mover.world).refusal if unit else None
