"""The operator's choices that bear on a decision."""

from collections.abc import Mapping
from dataclasses import dataclass

from scheduler_worker.contract.requests import Strategy


@dataclass(frozen=True, kw_only=True)
class Policy:
    strategy: Strategy = "spread"
    weights: Mapping[str, float] | None = None
    """By weigher, to rank by a weighted sum instead of in strict order."""
    max_builds: int | None = None
    """The most unconfirmed holds on one host."""
    max_attempts: int = 3
    """How many hosts a VM may fail to boot on."""
