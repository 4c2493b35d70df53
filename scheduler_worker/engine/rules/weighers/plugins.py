"""The site's own weighers."""

from functools import partial

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.plugins import PluginError, ask
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World
from scheduler_worker.plugins import Plugin


def weighers(world: World) -> list[Weigher]:
    found = world.policy.weighers.items()
    return [Weigher(name, partial(_scores, f"weigher {name}", plugin)) for name, plugin in found]


def _scores(text: str, plugin: Plugin, demand: Demand, world: World, fits: Mask) -> Scores:
    scores = ask(text, plugin, demand, world)
    if scores.dtype.kind not in "biuf" or not ((scores >= 0) & (scores <= 1)).all():
        raise PluginError(text, "it must give a number from 0 to 1 for every host")
    return scores.astype(np.float32)
