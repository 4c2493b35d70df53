"""What each instance of a request needs, once its action and stored record are applied."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler_worker.contract.constraints import Constraint, Preference
from scheduler_worker.contract.fields import USUAL_RESOURCES, to_milli
from scheduler_worker.contract.requests import Request, Spec, Strategy
from scheduler_worker.engine.state.allocation import (
    Allocation,
    Membership,
    Site,
    membership,
    resources_of,
)
from scheduler_worker.engine.state.world import World, rule_of

TRIED = "already tried"
SOURCE = "current host"


class InvalidRequestError(Exception):
    """The request is at odds with a group's rule or an instance's state."""


@dataclass(slots=True, kw_only=True)
class Demand:
    instance_id: str
    project: str
    resources: dict[str, int]
    """In thousandths, none of them zero, the usual ones first."""
    constraints: Sequence[Constraint]
    preferences: Sequence[Preference]
    groups: Sequence[Membership]
    strategy: Strategy
    held: bool = False
    avoid: Mapping[str, str] = field(default_factory=dict)
    """Hosts that it may not have, each with the name of the rule."""
    keeps: Site | None = None
    """What a moving instance goes on holding."""
    companions: frozenset[str] = frozenset()
    """The instances that move in this request, itself included."""
    shape: Hashable = field(init=False)
    """Equal for demands with the same resources."""
    rules_key: Hashable = field(init=False)
    """Equal for demands with the same constraints and kinds of group."""

    def __post_init__(self) -> None:
        self.shape = tuple(self.resources.items())
        scopes = tuple([(group["policy"], group["scope"]) for group in self.groups])
        self.rules_key = (fingerprint(self.constraints), scopes)

    @property
    def key(self) -> Hashable:
        """Equal for demands that the same hosts would suit, if empty."""
        return self.shape, self.rules_key


def fingerprint(rules: Sequence[Constraint]) -> tuple[str, ...]:
    return tuple([rule.canonical() for rule in rules]) if rules else ()


def in_milli(resources: Mapping[str, float], base: dict[str, int] | None = None) -> dict[str, int]:
    """Amounts merged over `base`, as a demand holds them."""
    milli = dict.fromkeys(USUAL_RESOURCES, 0) | (base or {})
    for name, amount in resources.items():
        milli[name] = to_milli(amount)
    order = [*USUAL_RESOURCES, *sorted(milli)] if len(milli) > len(USUAL_RESOURCES) else milli
    return {name: milli[name] for name in order if milli[name]}


def stored_rules(spec: Spec) -> str | None:
    """The part of a request that later moves of the instance must honour, as JSON."""
    if not (spec.constraints or spec.preferences or spec.strategy):
        return None
    kept = {"constraints", "preferences", "strategy"}
    return spec.model_dump_json(include=kept, exclude_defaults=True)


def demands(request: Request, world: World, avoid: Mapping[str, str]) -> list[Demand]:
    """One demand for each instance. Raises InvalidRequestError."""
    if request.action == "place":
        return _new(request, world, avoid)
    companions = frozenset(() if request.action == "retry" else request.instance_ids)
    found = [_again(request, name, world, avoid, companions) for name in request.instance_ids]
    if len({demand.project for demand in found}) > 1:
        raise InvalidRequestError("The instances belong to different projects")
    return found


def check_group_rules(project: str, groups: Sequence[Membership], world: World) -> None:
    for member in groups:
        group = world.group(project, member["name"])
        if group.size and group.rule and group.rule != rule_of(member):
            policy, scope, most = group.rule
            limit = f", at most {most} in a domain" if policy == "anti-affinity" else ""
            raise InvalidRequestError(
                f"Group {member['name']} has members, so its rule stays {policy} by {scope}{limit}"
            )


def _new(request: Request, world: World, avoid: Mapping[str, str]) -> list[Demand]:
    for name in request.instance_ids:
        if name in world.instances:
            raise InvalidRequestError(f"Instance {name} is already placed")
    groups = [membership(group) for group in request.groups]
    check_group_rules(request.project, groups, world)
    resources = in_milli(request.resources)
    return [
        Demand(
            instance_id=name,
            project=request.project,
            resources=resources,
            constraints=request.constraints,
            preferences=request.preferences,
            groups=groups,
            strategy=request.strategy or world.policy.strategy,
            held=request.hold_s is not None,
            avoid=avoid,
        )
        for name in request.instance_ids
    ]


def _again(
    request: Request, name: str, world: World, avoid: Mapping[str, str], companions: frozenset[str]
) -> Demand:
    old = _existing(request, name, world)
    site, stored = old["site"], Spec.model_validate_json(old.get("rules", "{}"))
    if request.action == "retry":
        avoid = {**avoid, **dict.fromkeys([*old.get("tried", ()), site["host"]], TRIED)}
    elif request.action == "move":
        avoid = {**avoid, site["host"]: SOURCE}
    return Demand(
        instance_id=name,
        project=old["project"],
        resources=in_milli(request.resources, resources_of(site)),
        constraints=[*stored.constraints, *request.constraints],
        preferences=[*stored.preferences, *request.preferences],
        groups=old.get("groups", ()),
        strategy=request.strategy or stored.strategy or world.policy.strategy,
        held=request.hold_s is not None,
        avoid=avoid,
        keeps=None if request.action == "retry" else site,
        companions=companions,
    )


def _existing(request: Request, name: str, world: World) -> Allocation:
    old = world.instances.get(name)
    if old is None:
        raise InvalidRequestError(f"Instance {name} is not placed, so it cannot {request.action}")
    if "target" in old:
        raise InvalidRequestError(f"Instance {name} is moving; confirm or abort that first")
    if request.project not in ("default", old["project"]):
        raise InvalidRequestError(f"Instance {name} does not belong to project {request.project}")
    if request.claim and request.claim != old["site"].get("claim"):
        raise InvalidRequestError(f"Instance {name} is not held by the claim {request.claim}")
    return old
