"""Figures, times and messages as people read them. The templates have these as filters."""

import re
from datetime import datetime
from typing import Any

from markupsafe import Markup

from conductor.console.fullness import Use, resource_order
from scheduler_worker.contract import sizes
from scheduler_worker.contract.constraints import Constraint, spell
from scheduler_worker.contract.fields import Json

_QUOTED = re.compile(r"`([^`]+)`")
_SPANS = (("d", 86_400), ("h", 3600), ("min", 60))


def number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(value: Any, resource: str) -> str:
    if type(value) not in (int, float):
        return plain(value)
    return number(value) if label(resource) == resource else sizes.spell_amount(resource, value)


def share(use: Use) -> str:
    if label(use.resource) == use.resource:
        return f"{number(use.used)} of {number(use.capacity)}"
    return sizes.spell_share(use.resource, use.used, use.capacity)


def amounts(resources: Json) -> str:
    names = sorted(resources, key=resource_order)
    return ", ".join(f"{amount(resources[name], name)} {label(name)}" for name in names)


def page_size(kib: int | str) -> str:
    return amount(int(kib) / 1024, "memory_mb")


def label(resource: str) -> str:
    """Without the unit in its name, since the amount beside it may be in another."""
    return sizes.title(resource)


def plain(value: Any) -> str:
    return (
        ", ".join(map(plain, value))
        if isinstance(value, list)
        else (value if isinstance(value, str) else spell(value))
    )


def values(attributes: Json) -> str:
    return ", ".join(f"no {k}" if v is None else f"{k} = {spell(v)}" for k, v in attributes.items())


def constraint(given: Json) -> str:
    """One that is stored, or a preference."""
    text = str(Constraint.model_validate({k: v for k, v in given.items() if k != "weight"}))
    return f"{given['weight']:g}: {text}" if "weight" in given else text


def moment(time: str) -> Markup:
    return Markup('<time datetime="{}">{} UTC</time>').format(time, time[:19].replace("T", " "))


def since(time: str, now_ms: int) -> str:
    """How long before now, or after it."""
    seconds = abs(now_ms / 1000 - datetime.fromisoformat(time).timestamp())
    unit, length = next((each for each in _SPANS if seconds >= 2 * each[1]), ("s", 1))
    return f"{int(seconds / length)} {unit}"


def prose(message: str) -> Markup:
    """What a message has in backticks is set as code."""
    parts = enumerate(_QUOTED.split(message))
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in parts)


FILTERS = (
    *(number, counted, amount, share, amounts, page_size, label),
    *(plain, values, constraint, moment, since, prose),
)
