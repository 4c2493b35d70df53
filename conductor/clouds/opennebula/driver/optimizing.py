"""One call to optimize a cluster: the engine's rebalance, under OpenNebula's own rules too.

oned runs a plan's migrations side by side, and checks no capacity for them. So no move counts on
what another frees, and no VM moves twice; what that leaves undone is for the next call.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from conductor.clouds.opennebula import vms
from conductor.clouds.opennebula.driver import groups, waiting
from conductor.clouds.opennebula.driver.cloud import Cloud
from conductor.clouds.opennebula.driver.engine import Engine
from conductor.clouds.opennebula.driver.options import Options
from conductor.clouds.opennebula.driver.plan import Action, Plan
from conductor.clouds.opennebula.driver.supplies import ShortageError
from conductor.clouds.opennebula.driver.waiting import Vm
from conductor.clouds.opennebula.elements import ids, number, text
from conductor.files.report import explain, field
from scheduler_worker.contract import OperationSpec
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.operations import MAX_MOVES
from scheduler_worker.engine.analysis.operations import plan
from scheduler_worker.engine.analysis.steps import Step, Task
from scheduler_worker.engine.placement.demands import in_milli, stored_rules
from scheduler_worker.engine.state.allocation import HOST, ONE, Allocation, charges_for
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.plugins import VM, Hosts

_GOALS = {"balance": "balance", "pack": "consolidate"}
_RUNNING = ("3", "3", "0")
_TIED_TO_ITS_HOST = ("TEMPLATE/PCI", "TEMPLATE/NUMA_NODE", "TEMPLATE/TOPOLOGY/HUGEPAGE_SIZE")


def optimize(call: Element, cluster: str, spec: OperationSpec, options: Options) -> Plan:
    spec = spec.model_copy(update=_asked_by_the_cluster(call))
    return _Optimizer(call, cluster, spec, options).run()


def _asked_by_the_cluster(call: Element) -> Json:
    """What is set where OpenNebula's own optimizer reads it, and its web interface edits it."""
    asked: Json = {}
    for settings in call.iterfind("CLUSTER_POOL/CLUSTER/TEMPLATE/ONE_DRS"):
        if goal := _GOALS.get(text(settings, "POLICY").lower()):
            asked["goal"] = goal
        with field("ONE_DRS"):
            if (most := number(settings, "MIGRATION_THRESHOLD", -1)) >= 0:
                asked["max_moves"] = min(int(most), MAX_MOVES)
    return asked


class _Optimizer:
    def __init__(self, call: Element, cluster: str, spec: OperationSpec, options: Options) -> None:
        self._spec, self._options, self._plan = spec, options, Plan(id=cluster)
        self._cloud = Cloud(call, self._plan.warnings.append)
        options = replace(options, policy=replace(options.policy, filters={"oned": self._filter}))
        engine = Engine(self._cloud.hosts, options)
        self._world, self._ids = engine.world, engine.ids
        self._roles, self._whereabouts = groups.roles_by_vm(call), groups.whereabouts(call)
        self._arrivals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._destinations: dict[str, str] = {}
        self._vms = dict(self._read_vms(call))
        for host in call.iterfind("HOST_POOL/HOST"):
            if machine := self._cloud.hosts.get(text(host, "ID")):
                count = {INSTANCES: ONE * len(ids(host, "VMS/ID"))}
                self._world.fleet.charge({HOST + machine.definition.name: count})
        for vm in self._vms.values():
            self._world.instances[vm.id] = self._allocation(vm)

    def run(self) -> Plan:
        task = Task(self._spec, self._world.fleet.hosts.names, list(self._vms))
        with closing(plan(task, self._world)) as items:
            for step in (each for each in items if isinstance(each, Step)):
                if step.refusal:
                    self._plan.warnings.append(step.refusal.message)
                elif not all(
                    self._take(m.instance_id, self._ids[m.destination]) for m in step.moves
                ):
                    break
        return self._plan

    def _read_vms(self, call: Element) -> Iterator[tuple[str, Vm]]:
        """Those that may move. The others are only usage of their hosts."""
        allowances = {text(each, "ID"): each for each in call.iterfind("REQUIREMENTS/VM")}
        local = set() if self._spec.copy_data else _local_datastores(call)
        for element in call.iterfind("VM_POOL/VM"):
            name = text(element, "ID")
            if name not in allowances or not _is_free_to_move(element):
                continue
            try:
                vm = waiting.read(element, allowances[name], self._options, lambda warning: None)
            except ValueError as error:
                self._plan.warnings.append(f"{name} is left where it is: {explain(error)}")
                continue
            is_at_hand = (
                len(here := self._whereabouts[name]) == 1 and here <= self._cloud.hosts.keys()
            )
            if is_at_hand and vm.home and vm.home not in local:
                yield name, replace(vm, datastores=[vm.home])

    def _allocation(self, vm: Vm) -> Allocation:
        """Its host's usage includes it already. A label tells the filter which VM it is."""
        request, [key] = vm.request, self._whereabouts[vm.id]
        host = self._cloud.hosts[key].definition.name
        charges = charges_for(request.project, host, in_milli(request.resources), {})
        rules = stored_rules(request.model_copy(update={"labels": request.labels | {"ID": vm.id}}))
        return Allocation(
            project=request.project, site={"host": host, "charges": charges}, rules=str(rules)
        )

    def _filter(self, vm: VM, hosts: Hosts) -> Mask:
        allowed = self._allowed(self._vms[str(vm.labels["ID"])], set(self._ids.values()))
        return np.array([key in allowed for key in self._ids.values()], bool)

    def _allowed(self, vm: Vm, among: set[str]) -> set[str]:
        """The hosts that can take a VM, with each move so far counted at both of its ends."""
        if vm.id in self._destinations:
            return set()
        hosts = (among & vm.hosts) - {self._destinations.get(other) for other in vm.watches}
        if role := self._roles.get(vm.id):
            anchors = role.anchors({vm.id}, self._whereabouts)
            for _, barred in role.bars(vm.id, set(hosts), anchors, self._whereabouts):
                hosts -= barred
        needs = self._cloud.needs(vm, self._options.different_networks)
        for alike in self._cloud.alike([vm], hosts):
            try:
                self._cloud.check(needs(min(alike)))
            except ShortageError:
                hosts -= alike
        return hosts

    def _take(self, name: str, host: str) -> bool:
        """Add a move to the plan, unless it depends on an earlier one."""
        vm, machine = self._vms[name], self._cloud.hosts[host]
        arrivals = self._arrivals[host] + Counter(in_milli(vm.request.resources))
        used, inventory = in_milli(machine.usage), machine.definition.inventory
        has_room = all(
            used.get(r, 0) + n <= inventory[r].capacity_milli for r, n in arrivals.items()
        )
        if not (has_room and self._allowed(vm, {host})):
            return False
        needs = self._cloud.needs(vm, self._options.different_networks)(host)
        store, _ = self._cloud.take(vm, host, needs)
        self._plan.actions.append(Action(name, "migrate", host, store, {}))
        self._arrivals[host], self._destinations[name] = arrivals, host
        self._whereabouts[name].add(host)
        return True


def _is_free_to_move(vm: Element) -> bool:
    is_running = tuple(text(vm, tag) for tag in ("STATE", "LCM_STATE", "RESCHED")) == _RUNNING
    is_blocked = text(vm, "USER_TEMPLATE/ONEDRS_BLOCKED").upper() == "YES"
    is_tied = any(vm.find(path) is not None for path in _TIED_TO_ITS_HOST)
    return is_running and not is_blocked and not is_tied and vms.latest_history(vm) is not None


def _local_datastores(call: Element) -> set[str]:
    return {
        text(element, "ID")
        for element in call.iterfind("DATASTORE_POOL/DATASTORE")
        if text(element, "TEMPLATE/SHARED").upper() == "NO"
    }
