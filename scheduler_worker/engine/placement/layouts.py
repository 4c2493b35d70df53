"""A VM's `numa` and `devices`: as a request gives them, and as a VM that exists keeps them."""

from functools import lru_cache
from typing import Any

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.hardware import HardwareRules, Numa, check_amounts
from scheduler_worker.contract.requests import Request, Spec
from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.rules.demand import Condition, DeviceTests, Layout
from scheduler_worker.engine.rules.hardware.need import emulator_cost
from scheduler_worker.engine.state.allocation import Site


def layout_of(rules: Spec | HardwareRules) -> Layout | None:
    if not (rules.numa or rules.devices):
        return None
    devices = (
        DeviceTests(kind, tuple(map(Condition, rule.constraints)), rule.numa)
        for kind, rule in rules.devices.items()
    )
    return Layout(rules.numa and _shared(**vars(rules.numa)), tuple(devices))


@lru_cache(256)
def _shared(**fields: Any) -> Numa:
    """A layout is in many keys, and records are slow to compare unless they are one object."""
    return Numa(**fields)


def as_it_lies(stored: Layout | None, site: Site) -> Layout | None:
    """A VM that was adopted on some nodes, with no word of how it must lie, stays so."""
    if "numa" not in site or (stored and stored.numa):
        return stored
    nodes = site["numa"]
    sizes = {node.get("page_kb") for node in nodes}
    is_pinned = any("pcpu" in node.get("resources", ()) for node in nodes)
    numa = Numa(
        nodes=len(nodes),
        page_kb=sizes.pop() if len(sizes) == 1 else "any" if None in sizes else "large",
        threads="isolate" if is_pinned and any("idle_cpus" in node for node in nodes) else "prefer",
        emulator="isolate" if is_pinned and any("emulator" in node for node in nodes) else "share",
    )
    return Layout(numa, stored.devices if stored else ())


def with_emulator(resources: dict[str, int], layout: Layout | None) -> dict[str, int]:
    """All that a VM is charged, given what it asks for."""
    if (extra := emulator_cost(layout)) and "pcpu" in resources:
        return resources | {"pcpu": resources["pcpu"] + extra}
    return resources


def check_resize(request: Request, layout: Layout | None, resources: dict[str, int]) -> None:
    """Raises InvalidRequestError unless the amounts that it changes can lie as they must."""
    numa = layout and layout.numa
    is_changed = request.numa or not request.resources.keys().isdisjoint(NODE_RESOURCES)
    kept = [each.kind for each in layout.devices if each.kind in resources] if layout else []
    amounts = {name: from_milli(amount) for name, amount in resources.items()}
    try:
        check_amounts(numa if is_changed else None, [*request.devices, *kept], amounts)
    except ValueError as error:
        raise InvalidRequestError(str(error)) from None
