"""Workers that pack all want the same host. While they lose races, each prefers its own share."""

import time

import numpy as np

from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet

_LASTS_S = 10


class Contention:
    def __init__(self) -> None:
        self._index, self._count = 0, 1
        self._until = 0.0

    def set_workers(self, worker: str, workers: list[str]) -> None:
        self._index, self._count = workers.index(worker), len(workers)

    def lost_a_race(self) -> None:
        self._until = time.monotonic() + _LASTS_S

    def went_idle(self) -> None:
        """A quiet system does what a dry run predicts."""
        self._until = 0

    def own_share(self, fleet: Fleet) -> Mask | None:
        """With n workers, every n-th host."""
        if self._count == 1 or time.monotonic() > self._until:
            return None
        mine: Mask = fleet.cached(
            ("own share", self._index, self._count),
            lambda: np.arange(len(fleet.hosts)) % self._count == self._index,
        )
        return mine
