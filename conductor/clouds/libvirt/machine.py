"""All calls to libvirt. The connection is read-only."""

from contextlib import closing, suppress
from typing import Any, NamedTuple

_RUNNING_POOL = 2


class UnreadableError(Exception):
    """libvirt did not describe a host on which VMs can start."""


class Storage(NamedTuple):
    """A storage pool, in bytes."""

    capacity: int
    free: int
    volumes: dict[str, int]
    """The full size of each, by its path and by `POOL/NAME`."""


class Machine(NamedTuple):
    """One reading. The descriptions are libvirt's XML."""

    capabilities: str
    cpus: int
    memory_mb: int
    devices: list[str]
    domains: list[str]
    storage: Storage | None


def read(uri: str, storage_pool: str | None, with_stopped: bool) -> Machine:
    """On a connection of its own, so that a restart of libvirt needs no handling."""
    import libvirt

    def described(things: list[Any]) -> list[str]:
        found = []
        for thing in things:
            try:
                found.append(thing.XMLDesc())
            except libvirt.libvirtError as error:
                if error.get_error_code() not in gone:
                    raise
        return found

    gone = (libvirt.VIR_ERR_NO_DOMAIN, libvirt.VIR_ERR_NO_NODE_DEVICE)  # since it was listed
    which = 0 if with_stopped else libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE
    libvirt.registerErrorHandler(lambda *_: None, None)  # or it prints each error as well
    try:
        with closing(libvirt.openReadOnly(uri)) as link:
            _, memory_mb, cpus, *_ = link.getInfo()
            pci = link.listAllDevices(libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_PCI_DEV)
            return Machine(
                link.getCapabilities(),
                cpus,
                memory_mb,
                described(pci),
                described(link.listAllDomains(which)),
                _storage(link.storagePoolLookupByName(storage_pool)) if storage_pool else None,
            )
    except libvirt.libvirtError as error:
        raise UnreadableError(f"cannot read libvirt: {error}") from None


def _storage(pool: Any) -> Storage:
    import libvirt

    state, capacity, _, free = pool.info()
    if state != _RUNNING_POOL:
        raise UnreadableError(f"the storage pool {pool.name()} is not running")
    volumes: dict[str, int] = {}
    for volume in pool.listAllVolumes():
        with suppress(libvirt.libvirtError):  # deleted since it was listed
            names = volume.path(), f"{pool.name()}/{volume.name()}"
            volumes |= dict.fromkeys(names, volume.info()[1])
    return Storage(capacity, free, volumes)
