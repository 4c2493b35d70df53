"""OpenNebula's XML: `onehost`, `onevm`, `onedatastore` and `onecluster`."""

from conductor.clouds.opennebula import datastores, hosts, vms
from conductor.clouds.opennebula.elements import text
from conductor.clouds.withholding import withhold
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report

_TAGS = ("HOST", "VM", "DATASTORE", "CLUSTER")


def add(entries: list[Entry], fleet: Fleet, report: Report, linked_clone_gb: float | None) -> None:
    """Join the entries, which refer to one another by ID, and add them to the fleet."""
    by_tag: dict[str, list[Entry]] = {tag: [] for tag in _TAGS}
    for entry in entries:
        if entry.section in by_tag:
            by_tag[entry.section].append(entry)
        else:
            report.error(entry.place, f"is none of OpenNebula's {', '.join(_TAGS)}")
    clusters = {text(entry.data, "ID"): entry.data for entry in by_tag["CLUSTER"]}

    stores = {}
    for place, element, _ in by_tag["DATASTORE"]:
        with report.at(place) as warn:
            if store := datastores.system_datastore(element, warn):
                stores[store.id] = store
                if store.shared:
                    fleet.add_pool(place, store.shared.pool(), usage=store.shared.usage)

    known = list(stores.values()) if by_tag["DATASTORE"] else None
    imported, in_use = {}, {}
    for place, element, _ in by_tag["HOST"]:
        with report.at(place) as warn:
            disks = datastores.storage(element, known, warn)
            host = hosts.host(element, clusters.get(text(element, "CLUSTER_ID")), disks, warn)
            use = hosts.hardware_use(element)
            host = hosts.with_hardware(host, element, use, warn)
            usage = hosts.usage(element, disks)
            cordon = hosts.cordon(element)
            fleet.add_host(place, host, source_id=text(element, "ID"), cordon=cordon, usage=usage)
            for space in disks.pools.values():
                fleet.add_pool(place, space.pool(), usage=space.usage)
            imported[host.name], in_use[host.name] = (host, disks), use
    # A host that was refused would make each of its VMs look like a further fault.
    report.check()

    for place, element, _ in by_tag["VM"]:
        with report.at(place) as warn:
            if instance := vms.adoption(element, imported, linked_clone_gb, warn):
                fleet.add_instance(place, instance)
            else:
                fleet.add_ended(vms.instance_id(element))
    withhold(fleet.data, in_use, report)
    if not by_tag["HOST"]:
        for entry in by_tag["CLUSTER"] + by_tag["DATASTORE"]:
            report.warn(entry.place, "applies only to hosts imported in the same command")
