"""The site's own filters."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.plugins import PluginError, ask
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.world import World


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    for name, plugin in world.policy.filters.items():
        passes = ask(text := f"filter {name}", plugin, demand, world)
        if passes.size and passes.dtype != bool:
            raise PluginError(text, f"it must give booleans, not {passes.dtype}")
        yield Check(text, passes.astype(bool), subject=name)


# They may read usage, so a host that they refuse now they may admit later.
FILTER = Filter("plugin", Stage.ROOM, _checks)
