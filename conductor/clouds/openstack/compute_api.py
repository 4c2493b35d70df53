"""Reads from Nova itself the two lists that the `openstack` command cannot export whole."""

from collections.abc import Callable
from typing import Any

from conductor.files.report import Entry
from scheduler_worker.contract.fields import Json

MICROVERSION = (2, 87)
"""The last at which a hypervisor has its `cpu_info`."""

Get = Callable[[str], Any]


def entries(get: Get) -> list[Entry]:
    groups = _whole(get, "server_groups", "/os-server-groups?all_projects=true", _from_offset)
    hypervisors = _whole(get, "hypervisors", "/os-hypervisors/detail", _from_marker)
    return groups + hypervisors


def _whole(get: Get, section: str, path: str, rest: Callable[[list[Any]], str]) -> list[Entry]:
    """A page's size is the site's setting, so the list ends only at one with nothing new."""
    found: dict[Any, Json] = {}
    while True:
        page = get(path + rest(list(found)) if found else path)[section]
        before = len(found)
        found |= {record["id"]: record for record in page}
        if len(found) == before:
            return [Entry(f"Nova, {section} {key}", each, section) for key, each in found.items()]


def _from_offset(ids: list[Any]) -> str:
    return f"&offset={len(ids)}"


def _from_marker(ids: list[Any]) -> str:
    return f"?marker={ids[-1]}"
