"""A VM that waits for a host, with what oned allows it."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import vms
from conductor.clouds.opennebula.disks import disks
from conductor.clouds.opennebula.driver import hardware, ranks, site_rules
from conductor.clouds.opennebula.driver.options import Options
from conductor.clouds.opennebula.driver.ranks import Rank
from conductor.clouds.opennebula.elements import ids, number, required, text
from conductor.files.report import Warn
from scheduler_worker.contract import Request

_PENDING = "1"
# STOP, UNDEPLOY and UNDEPLOY_HARD, as a history record's ACTION.
_LEFT_ITS_HOST = ("9", "5", "6")
_NAMED_VM = re.compile(r"""(?:CURRENT_VMS|VMS/ID)["'\s!=@>]+([0-9]+)""")


@dataclass(frozen=True, kw_only=True, eq=False)
class Vm:
    id: str
    request: Request
    priority: float
    migrates: bool
    hosts: set[str]
    rank: Rank
    watches: set[str]
    """The VMs that its requirements name. oned judged those before this call placed any."""
    datastores: list[str]
    datastore_rank: Rank
    home: str | None
    """The system datastore that its disks are in already."""
    system_mb: int
    image_mb: dict[str, int]
    nics: dict[str, tuple[list[str], Rank]]
    """For each automatic NIC, the networks that it may have and how to rank them."""
    hardware: hardware.Wanted


def is_waiting(vm: Element, allowed: Element) -> bool:
    """oned also sends the other members of groups, some of which it has turned down itself."""
    lists = [allowed.find("HOSTS"), allowed.find("DATASTORES"), *allowed.iterfind("NIC/VNETS")]
    matched = all(each is not None and len(each) for each in lists)
    return matched and (text(vm, "STATE") == _PENDING or text(vm, "RESCHED") == "1")


def read(vm: Element, allowed: Element, options: Options, warn: Warn) -> Vm:
    def rank(element: Element, path: str, default: str) -> Rank:
        try:
            return ranks.parse(text(element, path) or default)
        except ValueError as error:
            # As with the stock driver, a bad rank does not keep a VM from running.
            warn(f"{path.rpartition('/')[2]} is ignored: it {error}")
            return ranks.parse(default)

    migrates = text(vm, "STATE") != _PENDING
    home, history = None, vms.latest_history(vm)
    if history is not None and (migrates or text(history, "ACTION") in _LEFT_ITS_HOST):
        home = required(history, "DS_ID")
    request = Request(
        instance_ids=[required(vm, "ID")],
        project=text(vm, "GNAME") or "default",
        resources=vms.compute(vm),
        labels=site_rules.labels(vm, options.policy.rulebook),
    )
    room = disks(vm, options.linked_clone_gb, warn)
    checkpoint_mb = number(vm, "TEMPLATE/MEMORY") * Decimal(str(options.memory_disk_scale))
    stated = {text(nic, "NIC_ID"): nic for nic in vm.iterfind("TEMPLATE/NIC")}
    nics = {}
    # A VM that has run keeps its leases, and its disks in image datastores.
    for nic in () if home else allowed.iterfind("NIC"):
        name = required(nic, "ID")
        by = rank(stated.get(name, nic), "SCHED_RANK", options.network_rank)
        nics[name] = ids(nic, "VNETS/ID"), by
    rank_name = "SCHED_RANK" if text(vm, "USER_TEMPLATE/SCHED_RANK") else "RANK"
    return Vm(
        id=required(vm, "ID"),
        request=request,
        priority=ranks.leading_number(text(vm, "USER_TEMPLATE/USER_PRIORITY")),
        migrates=migrates,
        hosts=set(ids(allowed, "HOSTS/ID")),
        rank=rank(vm, f"USER_TEMPLATE/{rank_name}", options.rank),
        watches=set(_NAMED_VM.findall(text(vm, "USER_TEMPLATE/SCHED_REQUIREMENTS"))),
        datastores=ids(allowed, "DATASTORES/ID"),
        datastore_rank=rank(vm, "USER_TEMPLATE/SCHED_DS_RANK", options.datastore_rank),
        home=home,
        system_mb=math.ceil(room.system_mb + checkpoint_mb),
        image_mb={} if home else {key: math.ceil(mb) for key, mb in room.image_mb.items()},
        # Those with the least choice go first, or another might take their only network.
        nics=dict(sorted(nics.items(), key=lambda nic: len(nic[1][0]))),
        hardware=hardware.wanted(vm),
    )
