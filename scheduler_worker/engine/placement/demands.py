"""From a request to a demand for each instance, with its action and stored record applied."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import USUAL_RESOURCES, Json, to_milli
from scheduler_worker.contract.requests import Request, Spec, Strategy
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.assignment import trimmed
from scheduler_worker.engine.placement.budget import LEAST, Budget
from scheduler_worker.engine.placement.layouts import (
    as_it_lies,
    check_resize,
    layout_of,
    with_emulator,
)
from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition, Demand, Layout
from scheduler_worker.engine.rules.filters.site_rules import allowing
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.hardware.need import need_of
from scheduler_worker.engine.state.allocation import (
    Allocation,
    Membership,
    asked_of,
    is_unexplained,
    membership,
)
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import rule_of
from scheduler_worker.engine.state.world import World

SOURCE = "current host"
TRIED = "already tried"


class StoredRules(NamedTuple):
    constraints: tuple[Condition, ...] = ()
    preferences: tuple[Condition, ...] = ()
    strategy: Strategy | None = None
    keep: Sequence[str] = ()
    labels: Mapping[str, Any] = {}
    hardware: Layout | None = None


_STORED = {*StoredRules._fields, "numa", "devices"} - {"hardware"}


def demands(
    request: Request, world: World, excluded: Mapping[str, str] | None = None
) -> list[Demand]:
    """Raises InvalidRequestError, also for a request that would cost too much."""
    if request.exclude:
        asked = {host: reason for reason, hosts in request.exclude.items() for host in hosts}
        excluded = {**asked, **(excluded or {})}
    if request.action == "place":
        found = _for_new(request, world, excluded or {})
    else:
        _check_stored_size(request, world)
        found = _for_existing(request, world, excluded or {})
    if request.preempt or request.priority > 0:
        _check_standing(request, found[0].project, world)
    if not _is_plain(request) or _has_costly_hardware(found[0], world.fleet):
        found = _packed_if_many(found, world.fleet)
        Budget(world.fleet).require_for(found)
    if request.action == "resize":
        own = _conditions(request.constraints)
        found = [_free_to_shrink(each, own, world) for each in found]
    return found


def in_milli(resources: Mapping[str, float], base: dict[str, int] | None = None) -> dict[str, int]:
    """Amounts merged over `base`, as a demand holds them."""
    milli = dict.fromkeys(USUAL_RESOURCES, 0) | (base or {})
    for name, amount in resources.items():
        milli[name] = to_milli(amount)
    order = [*USUAL_RESOURCES, *sorted(milli)] if len(milli) > len(USUAL_RESOURCES) else milli
    return {name: milli[name] for name in order if milli[name]}


@lru_cache(256)
def _size(*resources: tuple[str, float]) -> dict[str, int]:
    return in_milli(dict(resources))


def stored_rules(spec: Spec) -> str | None:
    """The part of a request that later moves of the instance must honour, as JSON."""
    has_rules = spec.constraints or spec.preferences or spec.strategy or spec.keep or spec.labels
    if not (has_rules or spec.numa or spec.devices):
        return None
    return spec.model_dump_json(include=_STORED, exclude_defaults=True)


def changes_rules(request: Request) -> bool:
    return request.action == "resize" and bool(
        request.replace_rules or request.numa or request.devices
    )


def replaced_rules(request: Request, allocation: Allocation) -> str:
    """The stored rules after a resize that `changes_rules`. Labels stay unless it gives some."""
    spec = Spec.model_validate_json(allocation.get("rules", "{}"))
    given: Json = {"numa": request.numa or spec.numa, "devices": spec.devices | request.devices}
    if request.replace_rules:
        given = {name: getattr(request, name) for name in ("constraints", "preferences", *given)}
        given |= {"labels": request.labels} if request.labels else {}
    return stored_rules(spec.model_copy(update=given)) or "{}"


def hosts_tried(allocation: Allocation) -> list[str]:
    """Where an instance has failed to boot, if it has now failed where it is."""
    return list(dict.fromkeys([*allocation.get("tried", ()), allocation["site"]["host"]]))


def check_group_rules(project: str, groups: Sequence[Membership], world: World) -> None:
    for member in groups:
        group = world.group(project, member["name"])
        if group.size and group.rule and group.rule != rule_of(member):
            rule = POLICIES[group.rule.policy].describe(group.rule)
            raise InvalidRequestError(
                f"Group {member['name']} has members, so its rule stays {rule}"
            )


def _check_standing(request: Request, project: str, world: World) -> None:
    allowed = world.policy.priority_projects
    if allowed is not None and project not in allowed:
        what = "preempt" if request.preempt else "ask at a priority above 0"
        raise InvalidRequestError(
            f"Project {project} may not {what}: it is not among the policy's priority_projects"
        )


def _is_plain(request: Request) -> bool:
    """One new VM with no rules for its host: the usual request, which fits in any budget."""
    rules = request.constraints or request.preferences or request.groups or request.exclude
    return request.action == "place" and len(request.instance_ids) == 1 and not rules


def _has_costly_hardware(demand: Demand, fleet: Fleet) -> bool:
    if not (need := need_of(demand, fleet)):
        return False
    return costs.of_hardware(demand, fleet) + costs.of_device_tests(need, fleet) > LEAST // 40


def _packed_if_many(found: list[Demand], fleet: Fleet) -> list[Demand]:
    """A cell's strategy must not make a large request too costly, so `least-waste` gives way."""
    count = sum(each.strategy == "least-waste" for each in found)
    if not count or count * costs.of_waste(fleet) <= Budget(fleet).whole // 4:
        return found
    return [replace(d, strategy="pack") if d.strategy == "least-waste" else d for d in found]


def _for_new(request: Request, world: World, excluded: Mapping[str, str]) -> list[Demand]:
    for name in request.instance_ids:
        if name in world.instances:
            raise InvalidRequestError(f"Instance {name} is already placed")
    if groups := [*map(membership, request.groups)]:
        check_group_rules(request.project, groups, world)
    resources, layout = _size(*request.resources.items()).copy(), None
    if request.numa or request.devices:
        layout = layout_of(request)
        resources = with_emulator(resources, layout)
    constraints, preferences = _conditions(request.constraints), _conditions(request.preferences)
    return [
        Demand(
            instance_id=name,
            project=request.project,
            resources=resources,
            hardware=layout,
            constraints=constraints,
            preferences=preferences,
            groups=groups,
            strategy=request.strategy or world.policy.strategy,
            labels=request.labels,
            rulebook=world.policy.rulebook,
            held=request.hold_s is not None,
            excluded=excluded,
        )
        for name in request.instance_ids
    ]


def _for_existing(request: Request, world: World, excluded: Mapping[str, str]) -> list[Demand]:
    is_retry = request.action == "retry"
    moving_together = {} if is_retry else dict.fromkeys(request.instance_ids)
    added = Spec() if request.replace_rules else request
    constraints, preferences = _conditions(added.constraints), _conditions(added.preferences)
    found, sources = [], dict(zip(request.instance_ids, request.from_hosts, strict=False))
    for name in request.instance_ids:
        old = _existing(request, name, world)
        if name in sources and sources[name] != old["site"]["host"]:
            raise InvalidRequestError(f"Instance {name} is not on the host that it was to leave")
        if changes_rules(request):
            old = {**old, "rules": replaced_rules(request, old)}
        site, stored = old["site"], read_rules(old, world.fleet)
        if any(repr(stored.labels.get(key)) != repr(new) for key, new in request.labels.items()):
            raise InvalidRequestError(f"A {request.action} cannot change the labels of {name}")
        left_behind = {site["host"]: SOURCE} if request.action == "move" else {}
        if is_retry:
            left_behind = dict.fromkeys(hosts_tried(old), TRIED)
        resources = in_milli(request.resources, asked_of(site))
        layout = stored.hardware if request.replace_rules else as_it_lies(stored.hardware, site)
        if request.action == "resize":
            check_resize(request, layout, resources)
        found.append(
            Demand(
                instance_id=name,
                project=old["project"],
                resources=with_emulator(resources, layout),
                hardware=layout,
                constraints=stored.constraints + constraints,
                preferences=stored.preferences + preferences,
                groups=old.get("groups", ()),
                strategy=request.strategy or stored.strategy or world.policy.strategy,
                action=request.action,
                labels=stored.labels,
                rulebook=world.policy.rulebook,
                held=request.hold_s is not None,
                excluded={**excluded, **left_behind},
                source=None if is_retry else site,
                own_keep=(*stored.keep, *request.keep),
                moving_together=moving_together,
            )
        )
    if len({demand.project for demand in found}) > 1:
        raise InvalidRequestError("The instances belong to different projects")
    return found


def _check_stored_size(request: Request, world: World) -> None:
    stored = {
        world.instances[n].get("rules", "") for n in request.instance_ids if n in world.instances
    }
    cost = costs.of_parsing(sum(map(len, stored)))
    Budget(world.fleet).require({"reading the rules stored with its instances": cost})


def _free_to_shrink(demand: Demand, own: Sequence[Condition], world: World) -> Demand:
    """If nothing grows it may stay where it is, unless the request's own constraints say not.

    Or a site rule that this resize brings in: else a VM could take a GPU host and drop its GPU.
    """
    fleet = world.fleet
    host = demand.source["host"] if demand.source else ""
    row, held = fleet.hosts.rows.get(host), demand.source_resources
    if row is None or host in demand.excluded or not all(meeting(c, fleet)[row] for c in own):
        return demand
    stored = read_rules(world.instances[demand.instance_id], fleet)
    before = replace(demand, resources=held, labels=stored.labels).site_rules
    if not all(rule in before or allowing(rule, fleet)[row] for rule in demand.site_rules):
        return demand
    grows = any(amount > held.get(name, 0) for name, amount in demand.resources.items())
    if grows or not _keeps_its_hardware(demand, stored.hardware, fleet):
        return demand
    return replace(demand, may_stay_on=host)


def _keeps_its_hardware(demand: Demand, stored: Layout | None, fleet: Fleet) -> bool:
    """Whether it is to lie as it did, on some of the very threads and devices that it has."""
    source = demand.source
    if source is None or demand.hardware not in (None, as_it_lies(stored, source)):
        return False
    if demand.hardware is None and "numa" in source:  # its huge pages may become ordinary memory
        return False
    need, machine = need_of(demand, fleet), fleet.hardware.hosts.get(source["host"])
    return not (need and machine) or trimmed(source, need, machine) is not None


def _conditions(constraints: Sequence[Constraint]) -> tuple[Condition, ...]:
    return tuple(map(Condition, constraints)) if constraints else ()


def read_rules(allocation: Allocation, fleet: Fleet) -> StoredRules:
    def read() -> StoredRules:
        spec = Spec.model_validate_json(allocation["rules"])
        constraints, preferences = _conditions(spec.constraints), _conditions(spec.preferences)
        rest = spec.strategy, spec.keep, spec.labels, layout_of(spec)
        return StoredRules(constraints, preferences, *rest)

    if "rules" not in allocation:
        return StoredRules()
    return fleet.cached(("stored rules", allocation["rules"]), read)


def _existing(request: Request, name: str, world: World) -> Allocation:
    old = world.instances.get(name)
    if old is None:
        raise InvalidRequestError(f"Instance {name} is not placed, so it cannot {request.action}")
    if is_unexplained(old):
        raise InvalidRequestError(f"{name} is usage and not a VM, so it cannot {request.action}")
    if "target" in old:
        raise InvalidRequestError(f"Instance {name} is moving; confirm or abort that first")
    if request.states_project and request.project != old["project"]:
        raise InvalidRequestError(f"Instance {name} does not belong to project {request.project}")
    if request.claim and request.claim != old["site"].get("claim"):
        raise InvalidRequestError(f"Instance {name} is not held by the claim {request.claim}")
    return old
