"""A bound on the work spent on one question, so that no request can stall a worker."""

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.world import World

WHOLE = 600_000
"""A unit is roughly a microsecond."""


class Budget:
    """Work is counted, not timed, so that the same question always gets the same answer."""

    def __init__(self) -> None:
        self.left = WHOLE

    def spend(self, demand: Demand, world: World) -> None:
        """Pay for choosing a host, which looks at every host and at the members of each group."""
        hosts = len(world.fleet.hosts)
        sizes = (world.group(demand.project, member["name"]).size for member in demand.groups)
        groups = sum(20 + hosts // 200 + size // 2 for size in sizes)
        self.left -= 40 + hosts // 200 + groups
