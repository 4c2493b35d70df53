"""The operator's choices that bear on a decision."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.state.rulebook import Rulebook
from scheduler_worker.plugins import Plugin


@dataclass(frozen=True, kw_only=True)
class Policy:
    strategy: Strategy = "spread"
    weights: Mapping[str, float] | None = None
    """By weigher, to rank by a weighted sum instead of in strict order."""
    max_builds: int | None = None
    """The most unconfirmed holds on one host."""
    max_attempts: int = 3
    """How many hosts a VM may fail to boot on."""
    grace_s: float = 30
    max_reserved_hosts: int | None = None
    priority_projects: Collection[str] | None = None
    filters: Mapping[str, Plugin] = field(default_factory=dict)
    weighers: Mapping[str, Plugin] = field(default_factory=dict)
    """With `filters`, the site's own, by name."""
    rulebook: Rulebook = field(default_factory=Rulebook)
    with_remedies: bool = True
    """They are most of what a refusal costs, and a simulation shows none."""
