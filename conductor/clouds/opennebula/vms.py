"""A VM element as a request, or as an instance that already runs."""

from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import expressions
from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.disks import disks
from conductor.clouds.opennebula.elements import number, required, text
from conductor.clouds.opennebula.hosts import MEASURED
from conductor.clouds.rules import flatten, unsupported
from conductor.clouds.units import KIB, round_up
from conductor.files.report import Warn, field
from scheduler_worker.contract import Adoption, Constraint, Request
from scheduler_worker.contract.fields import Json

# ACTIVE, SUSPENDED and POWEROFF: the states in which a VM is charged to its host.
ON_A_HOST = ("3", "5", "8")
_RANKS = {"RUNNING_VMS": "pack", "-RUNNING_VMS": "spread", "FREE_CPU": "spread"}
_REQUIREMENTS = (
    "TEMPLATE/AUTOMATIC_REQUIREMENTS",
    "USER_TEMPLATE/SCHED_REQUIREMENTS",
    "USER_TEMPLATE/REQUIREMENTS",
)
# oned refuses to deploy on a host that lacks one of these.
_HARDWARE = {
    "TEMPLATE/TOPOLOGY/HUGEPAGE_SIZE": "huge pages",
    "TEMPLATE/TOPOLOGY/NODE_AFFINITY": "NUMA placement",
    "TEMPLATE/NUMA_NODE": "NUMA placement",
    "TEMPLATE/PCI": "PCI passthrough",
    "TEMPLATE/TOPOLOGY/PIN_POLICY": "CPU pinning",
}
_NOT_HONOURED = _HARDWARE | {
    "TEMPLATE/VMGROUP": "the rules of a VM group",
    "TEMPLATE/NIC/SCHED_REQUIREMENTS": "choosing a network",
    "USER_TEMPLATE/SCHED_DS_RANK": "ranking datastores",
}


def request(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Request:
    if vm.tag != "VM":
        raise ValueError("is not a VM; a request takes the output of `onevm show -x`")
    if text(vm, "STATE") in ON_A_HOST:
        warn("is already on a host in OpenNebula")
    spec = _spec(vm, linked_clone_gb, warn)
    rules = _constraints(vm, warn) + _datastore_constraints(vm)
    rules += map(unsupported, _used(vm, _HARDWARE))
    return Request(instance_ids=[instance_id(vm)], constraints=rules, **spec)


def adoption(
    vm: Element, hosts: Mapping[str, Storage], linked_clone_gb: float | None, warn: Warn
) -> Adoption | None:
    if required(vm, "STATE") not in ON_A_HOST:
        warn("is on no host, so it is left out; `conductor place --file` takes a pending VM")
        return None
    latest = latest_history(vm)
    if latest is None:
        raise ValueError("HISTORY_RECORDS: is required, since it names the VM's host")
    host = required(latest, "HOSTNAME")
    if host not in hosts:
        raise ValueError(
            f"runs on {host}, which is not in this import. A host's usage includes its VMs, so"
            " import `onehost list -x` in the same command, or they would be counted twice"
        )
    spec = _spec(vm, linked_clone_gb, warn)
    pools, datastore = hosts[host].pools, text(latest, "DS_ID")
    if pools and datastore and "disk_gb" in spec["resources"]:
        if datastore in pools:
            spec["pools"] = {"disk_gb": pools[datastore].name}
        else:
            warn(f"is on datastore {datastore}, which was not imported; its disk is not charged")
            del spec["resources"]["disk_gb"]
    try:
        rules, on_disk = _constraints(vm, warn), _datastore_constraints(vm)
        if on_disk and not hosts[host].is_described:
            warn("is adopted without its datastore requirements; add `onedatastore list -x`")
            on_disk = []
        spec["constraints"] = rules + on_disk
    except ValueError as error:
        # The VM runs whatever its requirements say; they would matter only to a move.
        warn(f"is adopted without constraints: {error}")
    return Adoption(instance_id=instance_id(vm), host=host, **spec)


def latest_history(vm: Element) -> Element | None:
    history = vm.iterfind("HISTORY_RECORDS/HISTORY")
    return max(history, key=lambda record: number(record, "SEQ", 0), default=None)


def compute(vm: Element) -> Json:
    return {
        "vcpu": int(number(vm, "TEMPLATE/CPU") * 100) / 100,
        "memory_mb": round_up(number(vm, "TEMPLATE/MEMORY")),
    }


def instance_id(vm: Element) -> str:
    # Names need not be unique. This is what OpenNebula calls the VM on its hypervisor.
    return f"one-{required(vm, 'ID')}"


def _used(vm: Element, features: Mapping[str, str]) -> Iterator[str]:
    for path, feature in features.items():
        values = ("".join(element.itertext()).strip() for element in vm.iterfind(path))
        if any(value.upper() not in ("", "NONE", "-1") for value in values):
            yield f"{path} ({feature})"


def _spec(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Json:
    for feature in _used(vm, _NOT_HONOURED):
        warn(f"{feature} is not honoured")

    resources = compute(vm)
    room = disks(vm, linked_clone_gb, warn)
    if room.system_mb:
        resources["disk_gb"] = round_up(room.system_mb, KIB)
    if room.image_mb:
        warn("a DISK with the target SELF takes room in an image datastore: not counted")
    return {
        "project": text(vm, "GNAME") or "default",
        "resources": resources,
        "strategy": _strategy(vm, warn),
    }


def _constraints(vm: Element, warn: Warn) -> list[Constraint]:
    rules = []
    for path in _REQUIREMENTS:
        with field(path):
            rules += expressions.requirements(text(vm, path))
    tested = {test.attribute for rule in rules for test in rule.tests()}
    if expressions.CURRENT_VMS in tested:
        warn("CURRENT_VMS sees the VMs of the last import only; a group follows later placements")
    for name in sorted(tested.intersection(MEASURED), key=str):
        warn(
            f"{name} is as of the last import; for a host that came from `onehost list`, and not"
            " from `onehost show`, it is estimated from what is allocated"
        )
    return flatten(rules)


def _datastore_constraints(vm: Element) -> list[Constraint]:
    def stated(path: str) -> list[Constraint]:
        with field(path):
            return expressions.requirements(text(vm, path), of_datastore=True)

    # A host has only its own cluster's datastores, and the VM's other rules choose the cluster.
    implied = {expressions.OF_DATASTORE + "CLUSTERS"}
    automatic = stated("TEMPLATE/AUTOMATIC_DS_REQUIREMENTS")
    rules = [rule for rule in automatic if {test.attribute for test in rule.tests()} != implied]
    return rules + stated("USER_TEMPLATE/SCHED_DS_REQUIREMENTS")


def _strategy(vm: Element, warn: Warn) -> str | None:
    rank = text(vm, "USER_TEMPLATE/SCHED_RANK") or text(vm, "USER_TEMPLATE/RANK")
    strategy = _RANKS.get("".join(rank.split()).strip("()"))
    if rank and not strategy:
        warn(f"SCHED_RANK {rank!r} is not honoured, so the default strategy ranks the hosts")
    return strategy
