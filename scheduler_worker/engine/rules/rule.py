"""What a filter and a weigher are. `registry.py` lists them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


class Stage(IntEnum):
    """How far a host got. The furthest stage that any host reached gives a refusal's reason."""

    RULES = 0
    """Is it the right kind of host?"""
    SIZE = 1
    """Would the VM fit if the host were empty?"""
    READY = 2
    """Is the host in service?"""
    ROOM = 3
    """Does the VM fit now?"""
    GROUP = 4
    """Do the VM's groups allow it?"""


@dataclass(frozen=True)
class Detail:
    """Why one host fails a check. A subclass's public fields are published by their names."""

    def __str__(self) -> str:
        """A few words to follow the host's name in a message."""
        raise NotImplementedError


class Check(NamedTuple):
    """One rule, applied to every host."""

    text: str
    """How people are told of the rule. No code goes by it."""
    passes: Mask
    detail: Callable[[int], Detail] | None = None
    """Given the row of a host that fails."""
    subject: str = ""
    """Which rule it is, where a filter applies several: a resource's name, say."""
    lack: Callable[[], NDArray[np.float64]] | None = None
    """How far each host falls short, from 0 to 1, for finding the closest."""


class RuleId(NamedTuple):
    filter: str
    subject: str = ""


Inputs = tuple[str, ...] | None
"""If a rule reads nothing but the hosts' definitions and some fields of the demand, those fields:
its result is then cached. None if it reads anything else, such as usage, status or groups."""


@dataclass(frozen=True)
class Filter:
    id: str
    stage: Stage
    checks: Callable[[Demand, World], Iterable[Check]]
    inputs: Inputs = None
    needs: str | None = None
    """A field of the demand without which it has nothing to check, and is not run."""
    only_explains: bool = False
    """A later filter refuses every host that this does, so choosing a host can skip it."""
    masks: Callable[[Demand, World], Iterable[Mask]] | None = None
    """What its checks pass, if that is quicker to get without their texts and details."""


@dataclass(frozen=True)
class Weigher:
    id: str
    scores: Callable[[Demand, World, Mask], Scores | None]
    """From 0 to 1 for every host, given those that fit; None if it has nothing to say."""
    inputs: Inputs = None
    needs: str | None = None
