"""NUMA nodes and devices on the command line: the flags that ask for them, and their output."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, get_args

import typer

from conductor.cli import syntax
from conductor.cli.output import UsageError, say, table
from scheduler_worker.contract.constraints import spell
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hardware import DevicePolicy
from scheduler_worker.contract.sizes import spell_ratio, spell_resources

_PANEL = "Its hardware"
_PAGE = re.compile(r"(\d{1,9})\s*(?:([KMG])(?:i?B)?)?", re.IGNORECASE | re.ASCII)

Numa = Annotated[
    str | None,
    typer.Option(
        metavar="SPEC",
        help="How many NUMA nodes, then any more: 1,page_kb=2MiB,threads=require,emulator=isolate. "
        "Threads are pinned for --resource pcpu=N.",
        rich_help_panel=_PANEL,
    ),
]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="KIND:RULE",
        help="Which devices will do for a --resource: 'gpu: model = T4'; or gpu:required, for "
        "only those on the VM's own nodes.",
        rich_help_panel=_PANEL,
    ),
]


def with_flags(fields: Json, numa: str | None, devices: Sequence[str] | None) -> Json:
    """A request's fields, with these flags over its own `numa` and `devices`."""
    rules = {kind: dict(rule) for kind, rule in fields.get("devices", {}).items()}
    for text in devices or ():
        kind, colon, said = map(str.strip, text.partition(":"))
        if not (kind and colon and said):
            raise UsageError(f"--device takes KIND:RULE, such as 'gpu: model = T4', not {text!r}")
        rule = rules.setdefault(kind, {})
        if said in get_args(DevicePolicy):
            rule["numa"] = said
        else:
            rule["constraints"] = [*rule.get("constraints", ()), syntax.constraint(said)]
    wanted = {} if numa is None else {"numa": fields.get("numa", {}) | dict(_numa_fields(numa))}
    return fields | wanted | {"devices": rules}


def held(site: Json) -> Iterator[str]:
    """A line for each node and kind of device in a selection or an instance."""
    for node in site.get("numa") or ():
        parts = [spell_resources(node["resources"])]
        if node["page_kb"]:
            parts.append(f"in pages of {_page_size(node['page_kb'])}")
        for title, key in (
            ("on threads", "cpus"),
            ("emulator on", "emulator_cpus"),
            ("idle", "idle_cpus"),
        ):
            if node[key]:
                parts.append(f"{title} {_ranges(node[key])}")
        yield f"node {node['node']}: {'; '.join(parts)}"
    for kind, devices in groupby(site.get("devices") or (), lambda each: each["kind"]):
        names = (d["id"] if d["amount"] == 1 else f"{d['amount']} of {d['id']}" for d in devices)
        yield f"{kind}: {', '.join(names)}"


def show_host(host: Json) -> None:
    if host.get("numa"):
        say()
        table(["Node", "Used", "Pages used", "Threads held", "VMs"], map(_node_row, host["numa"]))
    if host.get("devices"):
        say()
        headings = ["Device", "Kind", "Node", "Used", "Attributes", "VMs"]
        table(headings, map(_device_row, host["devices"]))


def _numa_fields(text: str) -> Iterator[tuple[str, int | str]]:
    for part in text.split(","):
        name, sign, value = map(str.strip, part.rpartition("="))
        if name == "page_kb" and (size := _PAGE.fullmatch(value)):
            yield name, int(size[1]) * 1024 ** "KMG".index((size[2] or "K").upper())
        elif re.fullmatch("[0-9]{1,9}", value):
            yield name or "nodes", int(value)
        elif name and sign:
            yield name, value
        else:
            raise UsageError(f"--numa takes a number of nodes, or NAME=VALUE, not {part!r}")


def _node_row(node: Json) -> tuple[object, ...]:
    capacity, pages = node["capacity"].items(), node["pages"].items()
    return (
        node["id"],
        ", ".join(
            f"{spell_ratio(r, node['used'][r], n)} {r.removesuffix('_mb')}" for r, n in capacity
        ),
        ", ".join(f"{node['used_pages'][kb]}/{n} of {_page_size(int(kb))}" for kb, n in pages),
        _ranges(node["used_cpus"]),
        ", ".join(node.get("instances") or ()),
    )


def _device_row(device: Json) -> tuple[object, ...]:
    return (
        device["id"],
        f"{device['kind']}{', shareable' if device['shareable'] else ''}",
        "" if device["numa"] is None else str(device["numa"]),
        device["used"],
        ", ".join(f"{name} = {spell(value)}" for name, value in device["attributes"].items()),
        ", ".join(device.get("instances") or ()),
    )


def _page_size(kb: int) -> str:
    power = max(power for power in range(3) if not kb % 1024**power)
    return f"{kb // 1024**power} {'KMG'[power]}iB"


def _ranges(threads: Sequence[int]) -> str:
    """As Linux lists CPUs: 0-3,8."""
    numbered = groupby(enumerate(sorted(threads)), lambda pair: pair[1] - pair[0])
    runs = ([thread for _, thread in run] for _, run in numbered)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
