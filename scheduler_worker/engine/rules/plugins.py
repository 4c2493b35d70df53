"""How a site's own filters and weighers are asked, and what they are shown."""

from collections.abc import Callable, Sequence
from traceback import extract_tb
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.fields import from_milli
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.attributes import frozen
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import as_number
from scheduler_worker.engine.state.world import World
from scheduler_worker.plugins import VM, Plugin


class PluginError(Exception):
    """A site's filter or weigher gave no usable answer, so no host can be chosen."""

    def __init__(self, plugin: str, cause: str) -> None:
        self.summary = f"The site's {plugin} failed, so it admits no host"
        """For the tenant: the cause may quote a host."""
        super().__init__(f"{self.summary}: {cause}")


class HostsView:
    """The public `Hosts`. It hands out copies, and arrays that cannot be written."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    @property
    def names(self) -> Sequence[str]:
        return self._fleet.cached("host names", lambda: tuple(self._fleet.hosts.names))

    def attribute(self, name: str) -> NDArray[np.object_]:
        return self._column(name, frozen, object)

    def number(self, name: str) -> NDArray[np.float64]:
        return self._column(name, as_number, float)

    def capacity(self, resource: str) -> NDArray[np.float64]:
        return self._fleet.hosts.column(resource).capacity / ONE

    def used(self, resource: str) -> NDArray[np.float64]:
        column = self._fleet.hosts.column(resource)
        return (column.capacity - column.free) / ONE

    def _column(self, name: str, read: Callable[[Any], Any], kind: type) -> NDArray[Any]:
        def build() -> NDArray[Any]:
            attribute = self._fleet.attribute(name)
            column = attribute.to_hosts(np.fromiter(map(read, attribute.values), kind))
            column.flags.writeable = False
            return column

        return self._fleet.cached((read, name), build).view()


def ask(text: str, plugin: Plugin, demand: Demand, world: World) -> NDArray[Any]:
    """Its answer for each host. Raises PluginError, which calls it `text`."""
    vm = VM(
        project=demand.project,
        action=demand.action,
        resources=MappingProxyType({r: from_milli(n) for r, n in demand.resources.items()}),
        labels=MappingProxyType({name: frozen(value) for name, value in demand.labels.items()}),
        host=demand.source["host"] if demand.source else None,
    )
    try:
        answer = np.asarray(plugin(vm, HostsView(world.fleet)))
    except (Exception, SystemExit) as error:
        frames = extract_tb(error.__traceback__)[1:]
        where = f", in {frames[0].name} at line {frames[0].lineno}" if frames else ""
        raise PluginError(text, f"{type(error).__name__}: {error!s:.300}{where}") from error
    if answer.shape != (hosts := len(world.fleet.hosts),):
        raise PluginError(text, f"it must give one answer for each of {hosts} hosts")
    return answer
