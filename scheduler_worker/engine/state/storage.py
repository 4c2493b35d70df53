"""Where a VM's data is, and what a move does to it."""

from scheduler_worker.engine.state.allocation import Site, pools_of, resources_of

_DISK = "disk_gb"
"""The one resource of a host's own that holds data. All that comes from a pool is taken to."""


def copies(source: Site, target: Site) -> dict[str, int]:
    """The amounts whose data does not stay where it is."""
    had, has = pools_of(source), pools_of(target)
    left_behind = local_disks(source) if source["host"] != target["host"] else {}
    after = resources_of(target)
    return {
        resource: min(amount, after[resource])
        for resource, amount in sorted(resources_of(source).items())
        if resource in after and (resource in left_behind or had.get(resource) != has.get(resource))
    }


def local_disks(site: Site) -> dict[str, int]:
    """The amounts whose data is on the host itself."""
    size = resources_of(site).get(_DISK)
    return {_DISK: size} if size and _DISK not in pools_of(site) else {}
