"""The room that a VM's disks take."""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.elements import number, text
from conductor.clouds.units import KIB
from conductor.files.report import Warn, field


class Disks(NamedTuple):
    system_mb: Decimal
    image_mb: dict[str, Decimal]
    """By datastore ID, for the disks that are copied within their image's own datastore."""


def disks(vm: Element, linked_clone_gb: float | None, warn: Warn) -> Disks:
    snapshots = vm.iterfind("TEMPLATE/SNAPSHOT")
    system = sum((number(each, "SYSTEM_DISK_SIZE", 0) for each in snapshots), Decimal(0))
    images: defaultdict[str, Decimal] = defaultdict(Decimal)
    for disk in vm.iterfind("TEMPLATE/DISK"):
        volatile = text(disk, "TYPE").lower() in ("swap", "fs")
        cloned = text(disk, "CLONE").upper() == "YES"
        target = text(disk, "CLONE_TARGET" if cloned else "LN_TARGET").upper()
        if volatile or target == "SYSTEM":
            system += _size_mb(disk, linked_clone_gb if cloned and not volatile else None)
        elif target == "SELF":
            images[text(disk, "DATASTORE_ID")] += _size_mb(
                disk, linked_clone_gb if cloned else None
            )
        elif not target:
            warn("a DISK has no CLONE_TARGET or LN_TARGET, so it is not counted; use --extended")
    return Disks(system, dict(images))


def _size_mb(disk: Element, at_most_gb: float | None) -> Decimal:
    with field("TEMPLATE/DISK"):
        size = number(disk, "SIZE")
        if size < 0:
            raise ValueError("SIZE: cannot be negative")
        if at_most_gb is not None:
            size = min(size, Decimal(str(at_most_gb)) * KIB)
        return size + number(disk, "DISK_SNAPSHOT_TOTAL_SIZE", 0)
