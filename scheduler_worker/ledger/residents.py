"""The VMs of a few hosts, read only once a decision turns out to need them."""

from collections.abc import Collection, Mapping, Sequence

from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.groups import GroupState, group_key
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import instances
from scheduler_worker.ledger.connection import Ledger, unpack
from scheduler_worker.ledger.groups import PLACES, group_state

_LARGEST_GROUP_READ = 1000


class Residents:
    """Adds to the world of one look. A VM that has changed since is left out, because the fleet
    has it charged as it was. So is one whose group is too large to read in passing."""

    def __init__(
        self, ledger: Ledger, cursor: int, named: Collection[str], kept: Mapping[str, GroupState]
    ) -> None:
        """`named` are the instances that the look read, and `kept` the mirror's groups."""
        self._ledger, self._cursor, self._kept = ledger, cursor, kept
        self._named, self._read = set(named), set[str]()

    def __call__(self, world: World, hosts: Sequence[str]) -> list[str]:
        # The batch's own new VMs are left out, whether or not the ledger has them yet.
        names = [
            name
            for name in instances.residents(self._ledger, hosts)
            if name not in self._named or "revision" in world.instances.get(name, ())
        ]
        # One that was read before and is absent has been taken out of the world on purpose.
        self._read.update(self._named)
        new = [name for name in names if name not in self._read]
        self._read.update(new)
        found = zip(new, self._ledger.fields("allocations", new), strict=True)
        unchanged = {name: vm for name, vm in found if vm and vm["revision"] <= self._cursor}
        keys = {key for allocation in unchanged.values() for key in _groups_of(allocation)}
        world.groups |= self._groups(keys - world.groups.keys())
        for name, allocation in unchanged.items():
            if all(key in world.groups for key in _groups_of(allocation)):
                world.instances[name] = allocation
        return names

    def _groups(self, keys: set[str]) -> dict[str, GroupState]:
        ledger, found = self._ledger, {key: self._kept[key] for key in keys if key in self._kept}
        lacking = list(keys - found.keys())
        heads = zip(lacking, ledger.fields("groups", lacking), strict=True)
        small = {key: head for key, head in heads if head and head["size"] <= _LARGEST_GROUP_READ}
        commands = [("HGETALL", ledger.key(PLACES + key)) for key in small]
        for key, flat in zip(small, ledger.read(*commands) if small else (), strict=True):
            places = zip(map(bytes.decode, flat[::2]), map(unpack, flat[1::2]), strict=True)
            found[key] = group_state(small[key], dict(places))
        return found


def _groups_of(allocation: Allocation) -> list[str]:
    return [group_key(allocation["project"], each["name"]) for each in allocation.get("groups", ())]
