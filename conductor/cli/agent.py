"""`conductor agent`, which runs on a KVM host."""

import math
import re
import signal
import socket
import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from conductor.cli import options as o
from conductor.cli.output import UsageError, counted, fail, records, say, warn
from conductor.client import ApiError, Client
from scheduler_worker.contract import limits
from scheduler_worker.runtime.settings import load_settings

if TYPE_CHECKING:
    from conductor.clouds.libvirt.agent import Reading

_OFFER = "What VMs may have"
_DEVICE = re.compile(
    r"(?:([^=]+)=)?(?:([0-9a-f]{4}:[0-9a-f]{4})|([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]))",
    re.IGNORECASE,
)
_BEATS_TO_STALE = 3


def agent(
    name: Annotated[
        str | None,
        typer.Option(help="The host's name; by default this machine's.", callback=o.check_names),
    ] = None,
    connect: Annotated[
        str, typer.Option(metavar="URI", help="Where libvirt is.")
    ] = "qemu:///system",
    interval: Annotated[
        float, typer.Option(min=0.1, max=3600, help="Seconds between heartbeats.")
    ] = 20,
    uuids: Annotated[
        bool, typer.Option("--uuids", help="Instance IDs are domains' UUIDs, not their names.")
    ] = False,
    stopped: Annotated[
        bool, typer.Option("--stopped", help="Domains that are shut off count too.")
    ] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Define the host, adopt its domains, and exit.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the host and its domains, and send nothing.")
    ] = False,
    dedicated_cpus: Annotated[
        str, typer.Option(metavar="SET", help="For pinning: 4-31,^16.", rich_help_panel=_OFFER)
    ] = "",
    reserved_cpus: Annotated[
        str, typer.Option(metavar="SET", help="Kept for the host.", rich_help_panel=_OFFER)
    ] = "",
    cpu_ratio: Annotated[
        float,
        typer.Option(
            min=0.001, max=limits.MAX_RATIO, help="vCPUs to a shared CPU.", rich_help_panel=_OFFER
        ),
    ] = 1,
    reserved_memory_mb: Annotated[
        int, typer.Option(min=0, help="Kept for the host.", rich_help_panel=_OFFER)
    ] = 512,
    device: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="PCI devices beside those bound to VFIO: 10de:1eb8, 3b:00.0 or fpga=10ee:5004.",
            rich_help_panel=_OFFER,
        ),
    ] = None,
    storage_pool: Annotated[
        str | None, typer.Option(help="libvirt's pool that gives disk_gb.", rich_help_panel=_OFFER)
    ] = None,
    url: o.Url = None,
) -> None:
    """On a KVM host: define it from libvirt, then heartbeat until stopped."""
    from conductor.clouds.libvirt import hosts, machine
    from conductor.clouds.libvirt.agent import Agent, Reading
    from scheduler_worker.runtime.logs import configure_logs

    if math.isnan(interval):
        raise UsageError("--interval takes a number")
    offer = hosts.Offer(
        name=name or socket.gethostname(),
        heartbeat_s=round(_BEATS_TO_STALE * interval, 3),
        cpu_ratio=round(cpu_ratio, 3),
        reserved_memory_mb=reserved_memory_mb,
        reserved_cpus=_cpus(reserved_cpus, "--reserved-cpus"),
        dedicated_cpus=_cpus(dedicated_cpus, "--dedicated-cpus"),
        devices=dict(map(_device, device or ())),
    )
    if find_spec("libvirt") is None:
        raise UsageError("the agent needs libvirt-python: install the extra, vm-scheduler[libvirt]")

    def read() -> Reading:
        return Reading.of(machine.read(connect, storage_pool, stopped), offer, uuids)

    # No retries: the next beat is one, with a fresh reading.
    with Client(url, retry_s=0) as client:
        if adopt or dry_run:
            try:
                return _print(read()) if dry_run else _adopt(client, read())
            except machine.UnreadableError as error:
                fail(str(error), 1)
        configure_logs(load_settings())
        stop = threading.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: stop.set())
        return Agent(client, offer.name, read, patience_s=max(interval, 5)).run(interval, stop)


def _print(reading: "Reading") -> None:
    vms, warnings = reading.adoptions()
    warn(warnings)
    records([reading.host.to_json()])
    records({"kind": "instance", "instance_id": name} | vm.to_json() for name, vm in vms.items())


def _adopt(client: Client, reading: "Reading") -> None:
    """A VM that the ledger has stays as it is: it may have a project, groups and rules."""
    vms, warnings = reading.adoptions()
    warn(warnings)
    known = {name: _host_of(client, name) for name in vms}
    client.put_host(reading.host)
    new = [name for name in vms if known[name] is None]
    for name in new:
        client.adopt(name, vms[name])
    say(f"Defined {reading.host.name}, and adopted {len(new)} of {counted(len(vms), 'domain')}")
    elsewhere = [
        f"{name} is not adopted: the ledger has a VM of that ID on {host}"
        for name, host in known.items()
        if host not in (None, reading.host.name)
    ]
    if elsewhere:
        fail("\n".join([*elsewhere, "If domains' names repeat across hosts, use --uuids"]), 1)


def _host_of(client: Client, instance_id: str) -> str | None:
    try:
        return client.instance(instance_id).host
    except ApiError as error:
        if error.status != 404:
            raise
    return None


def _cpus(text: str, option: str) -> set[int]:
    from conductor.clouds.hardware import number_set

    try:
        return number_set(text)
    except ValueError as error:
        raise UsageError(f"{option} {error}") from None


def _device(text: str) -> tuple[str, str]:
    """Its address or its `VENDOR:PRODUCT`, and its kind if that is given."""
    if not (match := _DEVICE.fullmatch(text.strip())):
        raise UsageError(f"--device takes VENDOR:PRODUCT or a PCI address, not {text!r:.60}")
    kind, model, domain, address = match.groups()
    return (model or f"{domain or '0000:'}{address}").lower(), kind or ""
