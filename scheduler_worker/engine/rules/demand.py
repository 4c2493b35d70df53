"""What one instance needs: all that a rule is told about the request."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from scheduler_worker.contract.abridging import shortened
from scheduler_worker.contract.constraints import Constraint, Preference
from scheduler_worker.contract.hardware import DevicePolicy, Numa
from scheduler_worker.contract.requests import Action, Strategy
from scheduler_worker.engine.state.allocation import Membership, Site, pools_of, resources_of
from scheduler_worker.engine.state.rulebook import Rulebook, SiteRule

_NO_RULES = Rulebook()
POOLS = "pools"
"""Among the host attributes that a move is to keep, this stands for the VM's shared pools."""

_LONGEST_TEXT = 2000


class Condition:
    """A constraint or a preference, which can be part of a key."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        self.id = constraint.canonical()
        """Records will not do for this, because as records `x = 1` equals `x = true`."""
        self.weight = constraint.weight if isinstance(constraint, Preference) else 0.0

    @cached_property
    def text(self) -> str:
        return shortened(str(self.constraint), _LONGEST_TEXT)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return self.id


class DeviceTests(NamedTuple):
    kind: str
    constraints: tuple[Condition, ...]
    policy: DevicePolicy


class Layout(NamedTuple):
    """A request's `numa` and `devices`."""

    numa: Numa | None
    devices: tuple[DeviceTests, ...]


@dataclass(kw_only=True)
class Demand:
    """Never changed: `replace` it. It is not frozen only because that makes it slow to create."""

    instance_id: str
    project: str
    resources: dict[str, int]
    """In thousandths, none of them zero, the usual ones first. An emulator's thread is included."""
    hardware: Layout | None = None
    constraints: tuple[Condition, ...] = ()
    preferences: tuple[Condition, ...] = ()
    groups: Sequence[Membership] = ()
    strategy: Strategy
    action: Action = "place"
    labels: Mapping[str, Any] = field(default_factory=dict)
    rulebook: Rulebook = _NO_RULES
    """The whole of it, so that a demand that is changed finds its rules afresh."""
    held: bool = False
    """Its claim expires unless it is confirmed."""
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Hosts that it may not have, each with the reason."""
    source: Site | None = None
    """What a moving instance goes on holding."""
    own_keep: Sequence[str] = ()
    """Its own part of `keep`."""
    may_stay_on: str | None = None
    """For a resize in which nothing grows, its own host: that passes every filter."""
    moving_together: Mapping[str, None] = field(default_factory=dict)
    """The instances that move in this request, itself included, in the request's order."""

    site_rules: tuple[SiteRule, ...] = field(init=False)
    """Those of the rulebook that bind it."""
    all_preferences: tuple[Condition | SiteRule, ...] = field(init=False)
    """Its own, and the site's rules that have any."""

    def __post_init__(self) -> None:
        rules = self.rulebook.binding(self.project, self.labels, self.resources, self.action)
        self.site_rules, self.all_preferences = rules.all, self.preferences + rules.preferring

    @cached_property
    def keep(self) -> dict[str, str]:
        """What its move may not change, each with the text by which a refusal names that rule."""
        by_site = {name: rule.text for rule in self.site_rules for name in rule.record.keep}
        return {name: f"keep {name}" for name in self.own_keep} | by_site

    @cached_property
    def source_resources(self) -> dict[str, int]:
        return resources_of(self.source) if self.source else {}

    @cached_property
    def source_pools(self) -> dict[str, str]:
        return pools_of(self.source) if self.source else {}

    @cached_property
    def key(self) -> Hashable:
        """Equal for demands that differ only in their instance. It covers every other field."""
        return self.key_of(_KEY_FIELDS)

    def key_of(self, names: Sequence[str]) -> Hashable:
        """Equal for demands that agree in these fields."""
        if len(names) == 1 and type(value := getattr(self, names[0])) in (str, tuple):
            return (value,)
        return tuple([_hashable(getattr(self, name)) for name in names])


_KEY_FIELDS = [each.name for each in fields(Demand) if each.name != "instance_id"]


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return tuple([(key, _hashable(item)) for key, item in value.items()])
    if isinstance(value, list):
        return tuple([_hashable(item) for item in value])
    # To Python True equals 1, and to a rule it does not.
    hashable: Hashable = (value,) if isinstance(value, bool) else value
    return hashable
