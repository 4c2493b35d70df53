"""Other ways for a refused VM to lie on nodes and devices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.hardware import Numa, check_amounts
from scheduler_worker.engine.explain.outcome import Change, Remedy
from scheduler_worker.engine.rules.demand import Demand, Layout
from scheduler_worker.engine.rules.filters import hardware
from scheduler_worker.engine.rules.hardware.fit import Fit, by_host, fits
from scheduler_worker.engine.rules.hardware.need import emulator_cost, need_of, ordinary_memory_of
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY


def most_of(resource: str, spare: Amounts, demand: Demand, fleet: Fleet) -> Amounts:
    """Of what each host has spare, the most that a request could ask and its hardware give."""
    if resource == MEMORY and fleet.hardware.paged and ordinary_memory_of(demand):
        spare = np.minimum(spare, fleet.hardware.ordinary_free())
    if not (need := need_of(demand, fleet)):
        return spare
    found = fits(need, fleet)
    if resource in need.share:
        spare = spare - (need.emulator if resource == "pcpu" else 0)
        most = by_host(found, partial(_most_on_able_nodes, resource=resource), 0, fleet)
        step = need.step(resource, ONE)
        spare = np.minimum(most, spare // need.nodes) // step * step * need.nodes
    elif each := next((each for each in need.devices if each.kind == resource), None):
        most = hardware.most_of_devices(found, each, fleet)
        spare = np.minimum(spare, most)
        spare = np.where((most < UNLIMITED) & (spare > ONE), spare // ONE * ONE, spare)
    else:
        spare = spare * by_host(found, lambda fit: fit.hosts, True, fleet)
    return spare


def other_layouts(demand: Demand, fleet: Fleet) -> Iterator[tuple[Remedy, Layout]]:
    """Each differs from the demand's in one thing."""
    if (layout := demand.hardware) is None:
        return
    for text, change in _numa_changes(layout.numa, demand, fleet) if layout.numa else ():
        numa = layout.numa and layout.numa.model_copy(update=change)
        yield Remedy(text, Change.NUMA, change), layout._replace(numa=numa)
    for rule in layout.devices:
        changes: list[tuple[str, Json, Json]] = []
        if layout.numa and rule.policy == "required":
            text = f"fits with {rule.kind} on another node"
            changes.append((text, {"numa": "preferred"}, {"policy": "preferred"}))
        for test in rule.constraints:
            rest = tuple(other for other in rule.constraints if other != test)
            said = {"constraints": [other.constraint.to_json() for other in rest]}
            changes.append(
                (f"fits with {rule.kind} without `{test.text}`", said, {"constraints": rest})
            )
        for text, said, fields in changes:
            rules = tuple(
                rule._replace(**fields) if each is rule else each for each in layout.devices
            )
            yield Remedy(text, Change.DEVICES, {rule.kind: said}), layout._replace(devices=rules)


def laid_out(demand: Demand, layout: Layout) -> Demand:
    resources = demand.resources
    if saved := emulator_cost(demand.hardware) - emulator_cost(layout):
        resources = resources | {"pcpu": resources["pcpu"] - saved}
    return replace(demand, hardware=layout, resources=resources)


def _numa_changes(numa: Numa, demand: Demand, fleet: Fleet) -> Iterator[tuple[str, Json]]:
    if numa.page_kb not in (None, "any"):
        yield "fits with pages of any size", {"page_kb": "any"}
    if numa.threads != "prefer":
        yield "fits with any free threads", {"threads": "prefer"}
    if numa.emulator == "isolate":
        yield "fits without a thread for the emulator", {"emulator": "share"}
    asked = {name: from_milli(amount) for name, amount in demand.resources.items()}
    asked["pcpu"] = asked.get("pcpu", 0) - emulator_cost(demand.hardware) // ONE
    widest = max((shape.nodes for shape in fleet.hardware.blocks), default=0)
    for counts in (range(numa.nodes + 1, widest + 1), range(min(numa.nodes - 1, widest), 0, -1)):
        if nodes := next((n for n in counts if _splits(numa, n, asked)), None):
            yield f"fits on {nodes} NUMA node{'s' * (nodes > 1)}", {"nodes": nodes}


def _splits(numa: Numa, nodes: int, amounts: dict[str, float]) -> bool:
    try:
        check_amounts(numa.model_copy(update={"nodes": nodes}), {}, amounts)
    except ValueError:
        return False
    return True


def _most_on_able_nodes(fit: Fit, resource: str) -> Amounts:
    others = {name: amount for name, amount in fit.need.share.items() if name != resource}
    return hardware.most_on_nodes(fit, resource, fit.holding(others, 0))
