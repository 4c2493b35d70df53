"""Usable room: how many times a kind of VM goes into what a host has free.

A host, node or device that cannot take one at all counts for nothing. Above one, fractions count,
because in a mixed cell other kinds will use the remainder.
"""

from functools import cache

import numpy as np

from scheduler_worker.engine.rules.hardware.fit import any_of, count
from scheduler_worker.engine.rules.waste.after import After
from scheduler_worker.engine.rules.waste.free import Devices, Free
from scheduler_worker.engine.rules.waste.kinds import Floats, Kinds, Needs
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import PLENTY, Amounts, Rows

_ALMOST_ONE = np.float32(1 - 1e-6)
"""An exact fit must not be lost to rounding."""


def usable_room(before: Free, after: After, kinds: Kinds) -> Floats:
    """By kind, state and host. The first state is the present, and one follows for each place."""
    left, states = after.free, _states(before.nodes.shape[1], in_turn=after.in_turn)
    times = _times(before.amounts, left.amounts, kinds.of_host)
    for name, devices in before.devices.items():
        own = kinds.of_devices[name]
        room = _on_devices(devices, left.devices[name], kinds.of_host.amounts[own])
        np.minimum(times[own], room, out=times[own])
    room = _by_kind(times, kinds.of_host)
    room = room.reshape(len(room), 2, -1).repeat([1, states.shape[1] - 1], axis=1)
    if len(with_nodes := room[kinds.without_nodes :]):
        np.minimum(with_nodes, _on_nodes(before.nodes, left.nodes, states, kinds), out=with_nodes)
    return room


@cache
def _states(nodes: int, *, in_turn: bool) -> Rows:
    """By node and state, its position among the nodes before the VM and then those after."""
    is_taken = np.eye(nodes, nodes + 1, 1, np.intp) if in_turn else np.array([0, 1])
    return np.arange(nodes)[:, None] + nodes * is_taken


def _times(before: Amounts, after: Amounts, needs: Needs) -> Floats:
    """By amount, how often it goes into all of `before`, and then into all of `after`."""
    free = np.empty((len(before) + 1, 2, *before.shape[1:]), np.float32)
    free[:-1, 0], free[:-1, 1], free[-1] = before, after, PLENTY
    times: Floats = free.reshape(len(free), -1).take(needs.resource_of, axis=0)
    times *= needs.inverses
    return times


def _by_kind(times: Floats, needs: Needs) -> Floats:
    """As far as its scarcest resource goes."""
    times *= times >= _ALMOST_ONE
    room: Floats = np.minimum.reduce(times.take(needs.asked, axis=0), initial=PLENTY)
    return room


def _on_nodes(before: Amounts, after: Amounts, states: Rows, kinds: Kinds) -> Floats:
    _, nodes, hosts = before.shape
    times = _by_kind(_times(before, after, kinds.of_node), kinds.of_node)
    parts = times.reshape(len(times), 2 * nodes, hosts).take(states, axis=1)
    room: Floats = np.add.reduce(parts, 1)
    if nodes == kinds.most_nodes == 2:  # the usual case, and a short way to what follows
        parts = parts[kinds.of_one_node :]
        np.minimum(parts[:, 0], parts[:, 1], out=room[kinds.of_one_node :])
    elif len(wanted := kinds.nodes_of_the_rest):
        parts, whole = parts[kinds.of_one_node :], room[kinds.of_one_node :]
        # No VM has two parts on one node, so the roomiest is of use only as far as the others go.
        rest = (whole - np.maximum.reduce(parts, 1, initial=0)) / (wanted - 1)
        np.minimum(rest, whole / wanted, out=whole)
        if kinds.most_nodes > 2:  # for two, `rest` has seen to it
            whole *= count(parts > 0, axis=1) >= wanted
    return room


def _on_devices(before: Devices, after: Devices, amounts: Floats) -> Floats:
    """As `_times`, for the amounts of one kind of device."""
    free = np.array([before.free, after.free], np.float32)
    shares = np.minimum(amounts, ONE)[:, None, None]
    usable = (free >= shares) & (before.shareable | (shares == ONE))
    room: Floats = (free * usable).sum(axis=2) / amounts[:, None]
    # A host that has only a plain amount of the kind has no device to limit it.
    np.copyto(room, PLENTY, where=~any_of(before.present))
    return room.reshape(len(room), -1)
