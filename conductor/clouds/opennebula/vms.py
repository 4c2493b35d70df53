"""A VM element as a request, or as an instance that already runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import expressions, pci, topology
from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.disks import disks
from conductor.clouds.opennebula.elements import number, required, text
from conductor.clouds.opennebula.hosts import MEASURED
from conductor.clouds.rules import flatten, unsupported
from conductor.clouds.units import KIB, round_up
from conductor.files.report import Warn, field
from scheduler_worker.contract import Adoption, Constraint, Host, Request
from scheduler_worker.contract.fields import Json

# ACTIVE, SUSPENDED and POWEROFF: the states in which a VM is charged to its host.
ON_A_HOST = ("3", "5", "8")
_RANKS = {"RUNNING_VMS": "pack", "-RUNNING_VMS": "spread", "FREE_CPU": "spread"}
_REQUIREMENTS = (
    "TEMPLATE/AUTOMATIC_REQUIREMENTS",
    "USER_TEMPLATE/SCHED_REQUIREMENTS",
    "USER_TEMPLATE/REQUIREMENTS",
)
_NOT_HONOURED = {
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
    amounts, hardware, needs = _hardware(vm, warn)
    spec["resources"] |= amounts
    rules += map(unsupported, needs)
    return Request(instance_ids=[instance_id(vm)], constraints=rules, **spec, **hardware)


def adoption(
    vm: Element,
    hosts: Mapping[str, tuple[Host, Storage]],
    linked_clone_gb: float | None,
    warn: Warn,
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
    definition, storage = hosts[host]
    amounts, held = _held(vm, definition, warn)
    spec["resources"] |= amounts
    pools, datastore = storage.pools, text(latest, "DS_ID")
    if pools and datastore and "disk_gb" in spec["resources"]:
        if datastore in pools:
            spec["pools"] = {"disk_gb": pools[datastore].name}
        else:
            warn(f"is on datastore {datastore}, which was not imported; its disk is not charged")
            del spec["resources"]["disk_gb"]
    try:
        rules, on_disk = _constraints(vm, warn), _datastore_constraints(vm)
        if on_disk and not storage.is_described:
            warn("is adopted without its datastore requirements; add `onedatastore list -x`")
            on_disk = []
        spec["constraints"] = rules + on_disk
    except ValueError as error:
        # The VM runs whatever its requirements say; they would matter only to a move.
        warn(f"is adopted without constraints: {error}")
    return Adoption(instance_id=instance_id(vm), host=host, **spec, **held)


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


def _hardware(vm: Element, warn: Warn) -> tuple[Json, Json, list[str]]:
    """Further resources; a request's `numa` and `devices`; and what those cannot express."""
    shape = topology.wanted(vm)
    amounts, devices, needs = pci.wanted(vm, warn)
    amounts["pcpu"] = shape.pinned
    needs += shape.unsupported()
    for need in needs:
        warn(f"{need} is not honoured")
    return dict(+amounts), {"numa": shape.numa(), "devices": devices}, needs


def _held(vm: Element, host: Host, warn: Warn) -> tuple[Json, Json]:
    """Further resources, and an adoption's fields for the very ones that oned gave the VM."""
    amounts, hardware, _ = _hardware(vm, warn)
    if not any(hardware.values()) and not amounts:
        return {}, {}
    devices = pci.held(vm, host)
    # A device that the host no longer lists must not be charged to one that it does.
    amounts = {name: amount for name, amount in amounts.items() if name == "pcpu"}
    amounts |= Counter(device["kind"] for device in devices)
    return amounts, {"numa": topology.held(vm, host), "devices": devices, "hardware": hardware}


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
