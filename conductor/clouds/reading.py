"""Hands each entry of the input to the translator that knows its format."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from xml.etree.ElementTree import Element

from conductor.clouds import nomad, opennebula, openstack
from conductor.clouds.nomad import jobs
from conductor.clouds.nomad.records import Job
from conductor.clouds.opennebula import vms
from conductor.clouds.openstack import flavors, placement
from conductor.clouds.openstack import records as nova
from conductor.files import loading, native
from conductor.files.fleet import Fleet
from conductor.files.import_data import ImportData
from conductor.files.report import BadInput, Entry, Report, Warn
from scheduler_worker.contract import Request, Spec, limits


def read_fleet(
    paths: Sequence[Path],
    *,
    linked_clone_gb: float | None = None,
    placement_url: str | None = None,
    cloud: str | None = None,
    default_zone: str | None = None,
    partial: bool = False,
    on_progress: loading.Progress | None = None,
) -> tuple[ImportData, list[str]]:
    """The fleet and any warnings. `on_progress` is told how many further bytes were read."""
    _check_charge(linked_clone_gb)
    report, fleet = Report(), Fleet(partial=partial)
    # Other systems' records refer to one another across files, so they wait until all are read.
    from_opennebula, from_nomad, from_nova = [], [], []
    for path in paths:
        for entry in loading.entries(path, report, on_progress):
            if isinstance(entry.data, Element):
                from_opennebula.append(entry)
            elif nomad.recognises(entry.data):
                from_nomad.append(entry)
            elif nova.kind(entry):
                from_nova.append(entry)
            else:
                with report.at(entry.place) as warn:
                    native.add(entry, fleet, warn)
    report.check()
    fleet.source = "opennebula"
    opennebula.add(from_opennebula, fleet, report, linked_clone_gb)
    fleet.source = "nomad"
    nomad.add(from_nomad, fleet, report)
    snapshot = placement.fetch(placement_url, cloud) if placement_url or cloud else None
    fleet.source = "openstack"
    openstack.add(snapshot, from_nova, fleet, report, default_zone)
    return fleet.data, report.finish()


def read_requests(
    path: Path, *, linked_clone_gb: float | None = None
) -> tuple[list[Request], list[str]]:
    """The requests in a file, in order, and any warnings."""
    _check_charge(linked_clone_gb)
    report, requests = Report(), []
    for entry in loading.entries(path, report):
        with report.at(entry.place) as warn:
            requests += requests_of(entry, linked_clone_gb, warn)
    return requests, report.finish()


def read_flavor(path: Path, name: str) -> tuple[Spec, list[str]]:
    """What the flavor with this ID, or else this name, asks for, and any warnings."""
    report, known, aliases = Report(), [], []
    for entry in loading.entries(path, report):
        with report.at(entry.place):
            if nova.kind(entry) == "pci_alias":
                aliases.append(nova.PciAlias.model_validate(entry.data))
            else:
                known.append(nova.Flavor.model_validate(entry.data))
    report.check()
    found = [f for f in known if f.id == name] or [f for f in known if f.name == name]
    spec = Spec()
    with report.at(f"{path}, flavor {name}") as warn:
        if not found:
            nearest = get_close_matches(name, [flavor.name for flavor in known], cutoff=0)
            raise ValueError(f"is not in the file; the nearest: {', '.join(nearest) or 'none'}")
        if any(flavor != found[0] for flavor in found):
            raise ValueError(f"names several flavors, with IDs {', '.join(f.id for f in found)}")
        spec = flavors.spec(found[0], aliases, warn)
    return spec, report.finish()


def requests_of(entry: Entry, linked_clone_gb: float | None, warn: Warn) -> list[Request]:
    if isinstance(entry.data, Element):
        return [vms.request(entry.data, linked_clone_gb, warn)]
    if entry.section == "job" or nomad.recognises(entry.data):
        return jobs.requests(Job.model_validate(entry.data), warn)
    if entry.section == "row" or (isinstance(entry.data, dict) and "inventory" in entry.data):
        raise ValueError("is part of a fleet, which goes to `conductor import` or --fleet")
    return [Request.model_validate(entry.data)]


def _check_charge(linked_clone_gb: float | None) -> None:
    if linked_clone_gb is not None and not 0 <= linked_clone_gb <= limits.MAX_AMOUNT:
        raise BadInput(f"--linked-clone-gb takes a number from 0 to {limits.MAX_AMOUNT}")
