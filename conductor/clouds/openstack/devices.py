"""Nested providers as devices, and the devices that a flavor asks for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from conductor.clouds.openstack.placement import Provider
from conductor.clouds.openstack.records import PciAlias
from conductor.clouds.rules import negate, where
from conductor.files.report import Warn
from scheduler_worker.contract import Constraint, limits
from scheduler_worker.contract.fields import Json

ALIASES = "pci_passthrough:alias"
POLICY = "hw:pci_numa_affinity_policy"

_STANDARD = ("vgpu", "pgpu", "fpga", "pci_device", "sriov_net_vf")
_ALIAS = re.compile(r"\s*([^:]+?)\s*:\s*([0-9]{1,9})\s*")


def is_kind(resource: str) -> bool:
    return resource in _STANDARD or resource.startswith("custom_")


class Units:
    """A host's devices: each unit of a nested provider, such as one of a GPU's vGPUs."""

    def __init__(self, root: str, providers: list[Provider]) -> None:
        by_kind = defaultdict(list)
        for provider in providers:
            for name, stock in provider.inventories.items():
                by_kind[name.lower()].append((provider, stock))
        self._stocks = {
            kind: stocks
            for kind, stocks in by_kind.items()
            if is_kind(kind) and all(p.uuid != root and s.allocation_ratio == 1 for p, s in stocks)
        }
        if sum(s.total for stocks in self._stocks.values() for _, s in stocks) > limits.MAX_DEVICES:
            self._stocks = {}
        self.kinds = self._stocks.keys()

    @cached_property
    def offered(self) -> list[Json]:
        return [
            {
                "id": name,
                "kind": kind,
                "attributes": {"provider": provider.name, "traits": sorted(provider.traits)},
            }
            for kind, provider, names in self._by_provider()
            for name in names
        ]

    @cached_property
    def held(self) -> dict[str, list[Json]]:
        """By consumer. Placement knows the provider; which of its units is of no account."""
        found: defaultdict[str, list[Json]] = defaultdict(list)
        for kind, provider, names in self._by_provider():
            for uuid, allocation in sorted(provider.allocations.items()):
                taken = islice(names, max(allocation.resources.get(kind.upper(), 0), 0))
                found[uuid] += [{"id": name, "kind": kind} for name in taken]
        return found

    def _by_provider(self) -> Iterator[tuple[str, Provider, Iterator[str]]]:
        for kind, stocks in sorted(self._stocks.items()):
            for provider, stock in stocks:
                stem = provider.name.replace("/", ":")
                stem += f":{kind}" if len(provider.inventories) > 1 else ""
                yield (
                    kind,
                    provider,
                    iter([f"{stem}#{n}" for n in range(stock.total - stock.reserved)]),
                )


class Asked(NamedTuple):
    """Some devices of one kind."""

    kind: str
    amount: int
    constraints: list[Constraint]
    policy: str = "preferred"


def trait(name: str, is_required: bool) -> Constraint:
    has_it = where("traits", "contains", name)
    return has_it if is_required else negate(has_it)


def by_alias(specs: Mapping[str, str], aliases: list[PciAlias]) -> tuple[list[Asked], list[str]]:
    """What the flavor's aliases ask for, and why any of them cannot be checked."""
    asked, unsupported = [], []
    for item in filter(str.strip, specs.get(ALIASES, "").split(",")):
        if not (match := _ALIAS.fullmatch(item)):
            raise ValueError(f"{ALIASES}: takes NAME:COUNT, not {item!r:.60}")
        found = [alias for alias in aliases if alias.name.strip() == match[1]]
        kinds = {_kind(alias) for alias in found}
        if len(kinds) != 1 or not all(kinds):
            cause = "names no one resource class" if found else "is not in the file"
            unsupported.append(f"{ALIASES}={item.strip()} (a PCI alias that {cause})")
            continue
        words = (word.strip() for word in found[0].traits.split(","))
        traits = [trait(_trait_name(w.lstrip("!")), not w.startswith("!")) for w in words if w]
        policy = specs.get(POLICY) or found[0].numa_policy
        asked.append(Asked(kinds.pop(), int(match[2]), traits, policy))
    return asked, unsupported


def rules(asked: list[Asked], has_nodes: bool, warn: Warn) -> tuple[Json, list[str]]:
    """A request's `devices`, which has one rule for each kind, and what that cannot express."""
    found, unsupported = {}, []
    for kind in sorted({each.kind for each in asked if each.amount}):
        alike = [each for each in asked if each.kind == kind]
        policies = {each.policy for each in alike if has_nodes}
        for policy in sorted(policies - {"required", "preferred"}):
            warn(f"the PCI NUMA policy {policy} is taken as preferred")
        rule: Json = {"numa": "required"} if "required" in policies else {}
        if any(each.constraints != alike[0].constraints for each in alike):
            unsupported.append(f"{kind.upper()} (unlike devices of one class)")
        elif alike[0].constraints:
            rule["constraints"] = alike[0].constraints
        if rule:
            found[kind] = rule
    return found, unsupported


def _kind(alias: PciAlias) -> str:
    """The class under which Nova reports such devices to Placement."""
    if name := _normal(alias.resource_class).lower():
        return name if is_kind(name) else f"custom_{name}"
    if alias.vendor_id and alias.product_id:
        return f"custom_pci_{alias.vendor_id}_{alias.product_id}".lower()
    return ""


def _trait_name(word: str) -> str:
    is_whole = re.match(r"(CUSTOM|HW|COMPUTE|STORAGE|MISC)_", word)
    return word if is_whole else f"CUSTOM_{_normal(word).removeprefix('CUSTOM_')}"


def _normal(name: str) -> str:
    return re.sub(r"[^0-9A-Za-z]+", "_", name).upper()
