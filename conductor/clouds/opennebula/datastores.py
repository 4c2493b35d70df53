"""Where a host keeps its VMs' disks: on its own disk, or in pools."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.attributes import attributes
from conductor.clouds.opennebula.elements import ids, leaves, number, required, text
from conductor.clouds.opennebula.expressions import OF_DATASTORE
from conductor.clouds.units import KIB, round_down, round_up
from conductor.files.report import Warn
from scheduler_worker.contract import Pool
from scheduler_worker.contract.fields import Json

_SYSTEM = "1"
_DISABLED = "1"
_NO_CLUSTER = "-1"


class Space(NamedTuple):
    name: str
    total_mb: Decimal
    free_mb: Decimal
    attributes: Json

    @property
    def inventory(self) -> Json:
        return {"disk_gb": round_down(self.total_mb, KIB)}

    @property
    def usage(self) -> Json:
        """All that is not free, which is more than USED_MB by the file system's own reserve."""
        taken = round_up(max(self.total_mb - self.free_mb, Decimal(0)), KIB)
        return {"disk_gb": min(taken, self.inventory["disk_gb"])}

    def pool(self) -> Pool:
        return Pool(name=self.name, inventory=self.inventory, attributes=self.attributes)


class Datastore(NamedTuple):
    id: str
    name: str
    clusters: set[str]
    shared: Space | None
    attributes: Json


@dataclass(frozen=True)
class Storage:
    """One host's disk: its own, or else its pools by datastore ID."""

    inventory: Json = field(default_factory=dict)
    usage: Json = field(default_factory=dict)
    attributes: Json = field(default_factory=dict)
    pools: dict[str, Space] = field(default_factory=dict)

    @property
    def is_described(self) -> bool:
        """Whether its datastores were exported, and not only mentioned by the host."""
        owners = [self.attributes, *(space.attributes for space in self.pools.values())]
        return any(OF_DATASTORE + "NAME" in each for each in owners)


def system_datastore(element: Element, warn: Warn) -> Datastore | None:
    """None for one that takes no VMs: an image, file or backup datastore, or a disabled one."""
    if required(element, "TYPE") != _SYSTEM:
        return None
    if text(element, "STATE") == _DISABLED:
        warn("is disabled, so it is left out")
        return None
    name = required(element, "NAME")
    clusters = ids(element, "CLUSTERS/ID") or ids(element, "CLUSTER_ID")
    is_local = text(element, "TEMPLATE/SHARED").upper() == "NO"
    own = attributes(leaves(element, element.find("TEMPLATE")), warn)
    own = {"SHARED": "YES"} | own | {"CLUSTERS": clusters}
    described = {OF_DATASTORE + key: value for key, value in own.items()}
    shared = None if is_local else Space(name, *shared_disk(element, warn), described)
    return Datastore(required(element, "ID"), name, set(clusters), shared, described)


def shared_disk(element: Element, warn: Warn) -> tuple[Decimal, Decimal]:
    """The total and the free MB of a shared datastore."""
    total, free = number(element, "TOTAL_MB"), number(element, "FREE_MB")
    if not total:
        warn("has not been monitored (TOTAL_MB is 0), so it has no room")
    elif (limit := number(element, "TEMPLATE/LIMIT_MB", -1)) >= 0:
        return limit, min(free, limit - number(element, "USED_MB"))
    return total, free


def storage(host: Element, datastores: list[Datastore] | None, warn: Warn) -> Storage:
    """`datastores` is None if none were exported, which leaves only the host's own word."""
    name = required(host, "NAME")
    reported = ids(host, "HOST_SHARE/DATASTORES/DS/ID")
    if datastores is None:
        if not reported:
            return _without_datastores(host, warn)
        usable = [
            Datastore(key, f"datastore-{key}", set(), None, {OF_DATASTORE + "ID": key})
            for key in reported
        ]
    else:
        cluster = {text(host, "CLUSTER_ID"), _NO_CLUSTER}
        usable = [store for store in datastores if store.clusters & cluster]
    if not usable:
        warn("has no system datastore in its cluster, so it has no room for a disk")
        return Storage({"disk_gb": 0})
    spaces = {
        store.id: store.shared
        or Space(f"{store.name}@{name}", *local_disk(host, store.id), store.attributes)
        for store in usable
    }
    if len(usable) == 1 and not usable[0].shared:
        [own] = spaces.values()
        return Storage(own.inventory, own.usage, own.attributes)
    return Storage(pools=spaces)


def local_disk(host: Element, datastore: str) -> tuple[Decimal, Decimal]:
    """The total and the free MB that a host has for a datastore that is not shared."""
    for entry in host.iterfind("HOST_SHARE/DATASTORES/DS"):
        if required(entry, "ID") == datastore:
            return number(entry, "TOTAL_MB"), number(entry, "FREE_MB")
    return _whole_disk(host)


def _whole_disk(host: Element) -> tuple[Decimal, Decimal]:
    # Release 6 moved these two under DATASTORES.
    return number(host, "HOST_SHARE//MAX_DISK", 0), number(host, "HOST_SHARE//FREE_DISK", 0)


def _without_datastores(host: Element, warn: Warn) -> Storage:
    own = Space("", *_whole_disk(host), {})
    advice = "add the output of `onedatastore list -x`"
    if not own.total_mb:
        warn(f"reports no disk, so disk_gb is counted but not enforced; {advice}")
        return Storage({"disk_gb": {"total": 0, "enforced": False}})
    warn(f"MAX_DISK is taken as the host's own disk; if it is shared, {advice}")
    return Storage(own.inventory, own.usage)
