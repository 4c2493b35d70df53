"""A host written flat, as a spreadsheet's row has it, turned into a host record."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from conductor.files.amounts import NUMBER, amount, lacks_digits
from conductor.files.report import Warn, field
from scheduler_worker.contract.fields import Json

_FIELDS = {
    "name": "name", "host": "name", "hostname": "name", "host_name": "name",
    "pools": "pools", "projects": "projects", "heartbeat_s": "heartbeat_s",
    "state": "state", "cordon_reason": "cordon_reason", "source_id": "source_id",
}  # fmt: skip
RESOURCES = {
    **dict.fromkeys(("vcpu", "vcpus", "cpu", "cpus"), ("vcpu", 1)),
    **dict.fromkeys(("memory_mb", "memory_mib", "ram_mb", "ram_mib"), ("memory_mb", 1)),
    **dict.fromkeys(("memory_gb", "memory_gib", "ram_gb", "ram_gib"), ("memory_mb", 1024)),
    **dict.fromkeys(("disk_gb", "disk_gib"), ("disk_gb", 1)),
    **dict.fromkeys(("disk_tb", "disk_tib"), ("disk_gb", 1024)),
    **dict.fromkeys(("gpu", "gpus"), ("gpu", 1)),
}
_WITHOUT_UNIT = {"memory": "memory_mb", "mem": "memory_mb", "ram": "memory_mb", "disk": "disk_gb"}
_SETTING = re.compile(r"(.+)[._](total|reserved|ratio|max_unit|min_free|enforced)")
_FLAGS = {"true": True, "false": False}


class _Column(NamedTuple):
    part: str
    """`field`, `inventory` or `attributes`."""
    name: str
    setting: str = ""
    scale: int = 1


@lru_cache(maxsize=4096)
def _column(title: str) -> _Column:
    title = title.strip()
    prefix, _, rest = title.partition(".")
    if prefix.lower() == "attributes" and rest:
        return _Column("attributes", rest)
    key = re.sub(r"[\s()]+", "_", title.lower()).strip("_")
    plain = key.replace("-", "_")
    if plain in _FIELDS:
        return _Column("field", _FIELDS[plain])
    name, setting = match.groups() if (match := _SETTING.fullmatch(plain)) else (plain, "total")
    if name in RESOURCES:
        resource, scale = RESOURCES[name]
        return _Column("inventory", resource, setting, 1 if setting == "ratio" else scale)
    if name.startswith("inventory."):
        return _Column("inventory", key[len("inventory.") : len(name)], setting)
    return _Column("attributes", key)


def is_header(titles: Iterable[Any], *, with_resource: bool = True) -> bool:
    """A name and a resource, or else a name and anything."""
    columns = [_column(str(title)) for title in titles if str(title).strip()]
    has_more = any(c.part == "inventory" for c in columns) if with_resource else len(columns) > 1
    return _Column("field", "name") in columns and has_more


def check_header(titles: Iterable[str]) -> None:
    seen: dict[tuple[str, str, str], str] = {}
    for title in filter(None, titles):
        meaning = _column(title)[:3]
        if better := _WITHOUT_UNIT.get(title.lower()):
            raise ValueError(f"the column {title!r} has no unit; name it, say, {better}")
        if meaning in seen:
            raise ValueError(f"the columns {seen[meaning]!r} and {title!r} mean the same")
        seen[meaning] = title


def host_record(row: Json, warn: Warn) -> Json:
    """Cells are text from CSV, and may already have a type from JSON or YAML."""
    check_header(map(str, row))
    record: Json = {"inventory": {}, "attributes": {}}
    for title, cell in row.items():
        if cell is None or cell == "":
            continue
        part, name, setting, scale = _column(str(title))
        with field(title):
            if part == "inventory":
                stock = record[part].setdefault(name, {})
                sized = "" if setting == "ratio" else name
                stock[setting] = (
                    _flag(cell) if setting == "enforced" else amount(cell, sized, scale)
                )
                if lacks_digits(cell):
                    warn(f"{title} is written with an exponent; check that it was not rounded")
            elif part == "field":
                record[name] = _field(name, cell)
            else:
                name, value = attribute(name, cell)
                record[part][name] = value
                if NUMBER.fullmatch(str(value)) and "." not in str(title):
                    warn(f"{title} is read as an attribute; a resource would be inventory.{name}")
    return record


def attribute(title: str, cell: Any) -> tuple[str, Any]:
    """A name and a value as people type them. A number stays text, so that 1.10 is not 1.1."""
    return (
        (title.removesuffix("[]"), _items(cell)) if title.endswith("[]") else (title, _flag(cell))
    )


def _field(name: str, cell: Any) -> Any:
    if name in ("pools", "projects"):
        return _items(cell)
    if name == "heartbeat_s":
        return amount(cell)
    if name == "name" and str(cell).lower().rstrip(":") in ("total", "totals", "sum"):
        raise ValueError(f"{cell!r} looks like a row of totals and not a host; delete the row")
    return str(cell).lower() if name == "state" else cell


def _flag(cell: Any) -> Any:
    return _FLAGS.get(cell.lower(), cell) if isinstance(cell, str) else cell


def _items(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return [item.strip() for item in re.split(r"[,;|\n]", cell) if item.strip()]
