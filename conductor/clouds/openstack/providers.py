"""Placement's providers as inventories and usage, one set for each provider tree."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from conductor.clouds.openstack.devices import Units
from conductor.clouds.openstack.placement import Provider, Stock
from conductor.files.report import Warn
from scheduler_worker.contract import Pool, limits
from scheduler_worker.contract.fields import Json

SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"


@dataclass(eq=False)
class Tree:
    """A root provider and those nested under it, such as a host and its GPUs."""

    uuid: str
    name: str
    providers: list[Provider]

    @cached_property
    def traits(self) -> set[str]:
        return {trait for provider in self.providers for trait in provider.traits}

    @cached_property
    def aggregates(self) -> set[str]:
        return {uuid for provider in self.providers for uuid in provider.aggregates}

    @cached_property
    def classes(self) -> dict[str, list[Stock]]:
        """By our name for the resource, which is the class in lower case."""
        classes = defaultdict(list)
        for provider in self.providers:
            for name, stock in provider.inventories.items():
                classes[name.lower()].append(stock)
        return dict(classes)

    @cached_property
    def consumers(self) -> dict[str, Counter[str]]:
        consumers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for provider in self.providers:
            for uuid, allocation in provider.allocations.items():
                consumers[uuid].update({k.lower(): v for k, v in allocation.resources.items()})
        return dict(consumers)

    @cached_property
    def units(self) -> Units:
        return Units(self.uuid, self.providers)

    @property
    def usage(self) -> Json:
        return dict(sum(self.consumers.values(), Counter()))

    @property
    def is_shared(self) -> bool:
        return SHARING_TRAIT in self.traits

    def serves(self, host: "Tree") -> bool:
        return self.is_shared and not self.aggregates.isdisjoint(host.aggregates)


def trees(providers: list[Provider]) -> list[Tree]:
    names = {provider.uuid: provider.name for provider in providers}
    members = defaultdict(list)
    for provider in providers:
        # A provider that shares is a pool of its own, wherever it is nested.
        stands_alone = SHARING_TRAIT in provider.traits or provider.root_provider_uuid not in names
        members[provider.uuid if stands_alone else str(provider.root_provider_uuid)].append(
            provider
        )
    return [Tree(uuid, names[uuid], nested) for uuid, nested in members.items()]


def holdings(trees: list[Tree]) -> dict[str, list[Tree]]:
    """For each consumer, the trees that it takes something from."""
    found = defaultdict(list)
    for tree in trees:
        for uuid in tree.consumers:
            found[uuid].append(tree)
    return found


def pool(tree: Tree, warn: Warn) -> Pool:
    return Pool(name=tree.name, inventory=inventory(tree, warn))


def inventory(tree: Tree, warn: Warn) -> Json:
    return {name: _inventory(name, stocks, warn) for name, stocks in sorted(tree.classes.items())}


def _inventory(name: str, stocks: list[Stock], warn: Warn) -> Json:
    for setting in ("min_unit", "step_size"):
        if any(getattr(stock, setting) > 1 for stock in stocks):
            warn(f"{setting} of {name} is not honoured")
    # Always stated, because Placement's default is no limit where ours is the total.
    max_unit = min(max(stock.max_unit for stock in stocks), limits.MAX_AMOUNT)
    if len(stocks) > 1:
        warn(f"{name} of several nested providers is summed, and one VM may get it from several")
        sizes = [int((stock.total - stock.reserved) * stock.allocation_ratio) for stock in stocks]
        return {"total": sum(sizes), "max_unit": min(max_unit, max(sizes))}
    [stock] = stocks
    ratio = min(round(stock.allocation_ratio, 3), limits.MAX_RATIO)
    if abs(ratio - stock.allocation_ratio) > 1e-5:
        warn(f"allocation_ratio {stock.allocation_ratio} of {name} is taken as {ratio}")
    return {"total": stock.total, "reserved": stock.reserved, "ratio": ratio, "max_unit": max_unit}
