"""The nodes and devices that a VM which already runs is said to hold."""

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import to_milli
from scheduler_worker.contract.hardware import HeldDevice, HeldNode
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.placement.assignment import Assignment, set_threads
from scheduler_worker.engine.placement.layouts import layout_of
from scheduler_worker.engine.rules.hardware.need import emulator_cost
from scheduler_worker.engine.state.allocation import ONE, DeviceHeld, NodeHeld, Site, asked_of
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import DEVICE, NODE, PAGES, THREAD
from scheduler_worker.engine.state.hardware.machine import Machine


def held_by(vm: Adoption, resources: dict[str, int], old: Site | None, fleet: Fleet) -> Assignment:
    """Raises InvalidRequestError if it names what its host lacks.

    A source that knows only amounts must not free the threads and devices that the VM was given.
    """
    machine = fleet.hardware.hosts.get(vm.host)
    nodes = [_node(each, vm.host, machine) for each in vm.numa]
    devices = [_device(each, vm.host, machine) for each in vm.devices]
    emulator = emulator_cost(layout_of(vm.hardware)) if vm.hardware else 0
    if nodes and emulator and "pcpu" in resources and not any("emulator" in n for n in nodes):
        nodes[0]["emulator"] = emulator
    if old and old["host"] == vm.host:
        had = asked_of(old)
        same = {name for name in (*had, *NODE_RESOURCES) if had.get(name) == resources.get(name)}
        if (
            not nodes
            and (vm.hardware is None or vm.hardware.numa)
            and same.issuperset(NODE_RESOURCES)
        ):
            nodes = old.get("numa", [])
        if not devices:
            devices = [each for each in old.get("devices", ()) if each["kind"] in same]
    return nodes, devices


def _node(said: HeldNode, host: str, machine: Machine | None) -> NodeHeld:
    if machine is None or all(node.id != said.node for node in machine.nodes):
        raise InvalidRequestError(f"numa: host {host} has no node {said.node}")
    for thread in said.threads:
        if f"{THREAD}{thread}" not in machine.threads.by_counter:
            raise InvalidRequestError(f"numa: host {host} has no thread {thread} among its cores")
    node = NodeHeld(node=said.node)
    if amounts := {name: to_milli(n) for name, n in said.resources.items() if n}:
        node["resources"] = amounts
    set_threads(node, said.cpus, said.emulator_cpus, said.idle_cpus)
    if said.emulator_cpus:
        node["emulator"] = ONE * len(said.emulator_cpus)
    if said.page_kb:
        if f"{NODE}{said.node}/{PAGES}{said.page_kb}" not in machine.node_at:
            raise InvalidRequestError(
                f"numa: node {said.node} of host {host} has no pages of {said.page_kb} KiB"
            )
        node["page_kb"] = said.page_kb
    return node


def _device(said: HeldDevice, host: str, machine: Machine | None) -> DeviceHeld:
    position = machine.device_at.get(DEVICE + said.id) if machine else None
    if machine is None or position is None or machine.devices[position].kind != said.kind:
        raise InvalidRequestError(f"devices: host {host} has no {said.kind} with the id {said.id}")
    return DeviceHeld(id=said.id, kind=said.kind, amount=to_milli(said.amount))
