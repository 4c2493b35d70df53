"""What a filter returns."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.world import World


class Stage(IntEnum):
    """How far a host got. The furthest stage that any host reached gives the reason."""

    RULES = 0
    SIZE = 1
    READY = 2
    ROOM = 3
    GROUP = 4


class Check(NamedTuple):
    """One rule, applied to every host."""

    rule: str
    passes: Mask
    detail: Callable[[int], Json] = lambda row: {}
    """Why the host in this row fails: `needed`, `available` or `blocked_by`."""


Filter = Callable[[Demand, World], Iterable[Check]]
