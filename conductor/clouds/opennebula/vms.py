"""A VM element as a request, or as an instance that already runs."""

from collections.abc import Mapping
from decimal import Decimal
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import expressions
from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.elements import number, required, text
from conductor.clouds.rules import flatten
from conductor.clouds.units import KIB, round_up
from conductor.files.report import Warn, field
from scheduler_worker.contract import Adoption, Constraint, Request
from scheduler_worker.contract.fields import Json

# ACTIVE, SUSPENDED and POWEROFF: the states in which a VM is charged to its host.
_ON_A_HOST = ("3", "5", "8")
_RANKS = {"RUNNING_VMS": "pack", "-RUNNING_VMS": "spread", "FREE_CPU": "spread"}
_REQUIREMENTS = (
    "TEMPLATE/AUTOMATIC_REQUIREMENTS",
    "USER_TEMPLATE/SCHED_REQUIREMENTS",
    "USER_TEMPLATE/REQUIREMENTS",
)
_NOT_HONOURED = {
    "TEMPLATE/TOPOLOGY/HUGEPAGE_SIZE": "huge pages",
    "TEMPLATE/TOPOLOGY/NODE_AFFINITY": "NUMA placement",
    "TEMPLATE/NUMA_NODE": "NUMA placement",
    "TEMPLATE/PCI": "PCI passthrough",
    "TEMPLATE/VMGROUP": "the rules of a VM group",
    "TEMPLATE/NIC/SCHED_REQUIREMENTS": "choosing a network",
    "USER_TEMPLATE/SCHED_DS_REQUIREMENTS": "choosing a datastore",
    "USER_TEMPLATE/SCHED_DS_RANK": "ranking datastores",
}


def request(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Request:
    if vm.tag != "VM":
        raise ValueError("is not a VM; a request takes the output of `onevm show -x`")
    if text(vm, "STATE") in _ON_A_HOST:
        warn("is already on a host in OpenNebula")
    spec = _spec(vm, linked_clone_gb, warn)
    return Request(instance_ids=[_instance_id(vm)], constraints=_constraints(vm, warn), **spec)


def adoption(
    vm: Element, hosts: Mapping[str, Storage], linked_clone_gb: float | None, warn: Warn
) -> Adoption | None:
    if required(vm, "STATE") not in _ON_A_HOST:
        warn("is on no host, so it is left out; `conductor place --file` takes a pending VM")
        return None
    history = vm.findall("HISTORY_RECORDS/HISTORY")
    if not history:
        raise ValueError("HISTORY_RECORDS: is required, since it names the VM's host")
    latest = max(history, key=lambda record: number(record, "SEQ", 0))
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
        spec["constraints"] = _constraints(vm, warn)
    except ValueError as error:
        # The VM runs whatever its requirements say; they would matter only to a move.
        warn(f"is adopted without constraints: {error}")
    return Adoption(instance_id=_instance_id(vm), host=host, **spec)


def _instance_id(vm: Element) -> str:
    # Names need not be unique. This is what OpenNebula calls the VM on its hypervisor.
    return f"one-{required(vm, 'ID')}"


def _spec(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Json:
    for path, feature in _NOT_HONOURED.items():
        if any("".join(element.itertext()).strip() for element in vm.iterfind(path)):
            warn(f"{path} ({feature}) is not honoured")
    if text(vm, "TEMPLATE/TOPOLOGY/PIN_POLICY").upper() not in ("", "NONE"):
        warn("TEMPLATE/TOPOLOGY/PIN_POLICY (CPU pinning) is not honoured")
    if "TM_MAD" in text(vm, "TEMPLATE/AUTOMATIC_DS_REQUIREMENTS"):
        warn("TM_MAD in TEMPLATE/AUTOMATIC_DS_REQUIREMENTS (choosing a datastore) is not honoured")

    resources = {
        "vcpu": int(number(vm, "TEMPLATE/CPU") * 100) / 100,
        "memory_mb": round_up(number(vm, "TEMPLATE/MEMORY")),
    }
    if disk_mb := _system_disk_mb(vm, linked_clone_gb, warn):
        resources["disk_gb"] = round_up(disk_mb, KIB)
    return {
        "project": text(vm, "GNAME") or "default",
        "resources": resources,
        "strategy": _strategy(vm, warn),
    }


def _system_disk_mb(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Decimal:
    total = Decimal(0)
    for snapshot in vm.iterfind("TEMPLATE/SNAPSHOT"):
        total += number(snapshot, "SYSTEM_DISK_SIZE", 0)
    for disk in vm.iterfind("TEMPLATE/DISK"):
        cloned = text(disk, "CLONE").upper() == "YES"
        target = text(disk, "CLONE_TARGET" if cloned else "LN_TARGET").upper()
        volatile = text(disk, "TYPE").lower() in ("swap", "fs")
        if volatile or target == "SYSTEM":
            with field("TEMPLATE/DISK"):
                size = number(disk, "SIZE")
                if cloned and not volatile and linked_clone_gb is not None:
                    size = min(size, Decimal(str(linked_clone_gb)) * KIB)
                total += size + number(disk, "DISK_SNAPSHOT_TOTAL_SIZE", 0)
        elif target == "SELF":
            warn("a DISK with the target SELF takes room in an image datastore: not counted")
        elif not target:
            warn("a DISK has no CLONE_TARGET or LN_TARGET, so it is not counted; use --extended")
    return total


def _constraints(vm: Element, warn: Warn) -> list[Constraint]:
    rules = []
    for path in _REQUIREMENTS:
        with field(path):
            rules += expressions.requirements(text(vm, path))
    if any(test.attribute == expressions.CURRENT_VMS for rule in rules for test in rule.tests()):
        warn("CURRENT_VMS sees the VMs of the last import only; a group follows later placements")
    return flatten(rules)


def _strategy(vm: Element, warn: Warn) -> str | None:
    rank = text(vm, "USER_TEMPLATE/SCHED_RANK") or text(vm, "USER_TEMPLATE/RANK")
    strategy = _RANKS.get("".join(rank.split()).strip("()"))
    if rank and not strategy:
        warn(f"SCHED_RANK {rank!r} is not honoured, so the default strategy ranks the hosts")
    return strategy
