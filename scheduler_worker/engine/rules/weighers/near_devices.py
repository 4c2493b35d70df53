"""Prefer a host on which a VM's own nodes have the devices that it would like them to."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import Fit, any_of, by_host, fits
from scheduler_worker.engine.rules.hardware.need import DeviceNeed, need_of
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, _: Mask) -> Scores | None:
    need = need_of(demand, world.fleet)
    if not need or not (wanted := [each for each in need.devices if each.policy == "preferred"]):
        return None
    near = by_host(fits(need, world.fleet), lambda fit: _are_near(fit, wanted), False, world.fleet)
    return near.astype(np.float32)


def _are_near(fit: Fit, wanted: list[DeviceNeed]) -> Mask:
    if fit.need.nodes > 1:  # counted over every node that could be the VM's
        lack = [(fit.near(d) * fit.nodes).sum(axis=0) < fit.devices_wanted(d) for d in wanted]
        return ~any_of(np.array(lack))
    nodes = fit.first_nodes
    for device in wanted:
        nodes = nodes & (fit.near(device) >= fit.devices_wanted(device))
    return any_of(nodes)


WEIGHER = Weigher("near_devices", _scores, needs="hardware")
