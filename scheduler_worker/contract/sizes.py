"""Amounts as people read them: memory and disk in MiB, GiB and TiB. Records keep plain numbers."""

from collections.abc import Mapping

from scheduler_worker.contract.fields import USUAL_RESOURCES

_UNITS = ("MiB", "GiB", "TiB", "PiB")
_SIZES = {"memory_mb": ("memory", 0), "disk_gb": ("disk", 1)}
"""What each is called once its amounts carry their units, and the unit that it is counted in."""


def title(resource: str) -> str:
    return _SIZES[resource][0] if resource in _SIZES else resource


def spell_amount(resource: str, amount: float) -> str:
    """`16 GiB`; or for a resource that is no size, the bare number."""
    return spell_ratio(resource, amount)


def spell_exactly(resource: str, amount: float) -> str:
    """The same without rounding, for an amount that is asked for: `16 GiB`, but `16385 MiB`."""
    if resource not in _SIZES:
        return str(amount)
    unit = _SIZES[resource][1]
    while unit + 1 < len(_UNITS) and amount >= 1024 and amount % 256 == 0:
        unit, amount = unit + 1, amount / 1024
    return f"{amount:.3f}".rstrip("0").rstrip(".") + f" {_UNITS[unit]}"


def spell_beside(resource: str, amount: float, other: float) -> str:
    """An amount that is not rounded to look like the other: `15.999 GiB`, beside 16."""
    [number, _], unit = in_one_unit(resource, amount, other)
    is_near = 2 * min(amount, other) > max(amount, other)
    return number + unit if is_near else spell_amount(resource, amount)


def spell_share(resource: str, used: float, limit: float) -> str:
    """`96 of 128 GiB`."""
    return spell_ratio(resource, used, limit).replace("/", " of ")


def spell_ratio(resource: str, *amounts: float) -> str:
    """`96/128 GiB`."""
    numbers, unit = in_one_unit(resource, *amounts)
    return "/".join(numbers) + unit


def in_one_unit(resource: str, *amounts: float) -> tuple[list[str], str]:
    """The numbers, and their unit after a space. Rounding makes none look like another, or zero."""
    if resource not in _SIZES:
        return list(map(str, amounts)), ""
    unit = counted_in = _SIZES[resource][1]
    while unit + 1 < len(_UNITS) and max(map(abs, amounts)) >= 1024 ** (unit + 1 - counted_in):
        unit += 1
    numbers = [each / 1024 ** (unit - counted_in) for each in amounts]
    decimals = 2 if max(numbers) < 100 else 1
    while len({round(each, decimals) for each in (0, *numbers)}) < len({0, *numbers}):
        decimals += 1
    return [f"{each:.{decimals}f}".rstrip("0").rstrip(".") for each in numbers], f" {_UNITS[unit]}"


def spell_resources(resources: Mapping[str, float]) -> str:
    """`vcpu 4, memory 16 GiB`, the usual ones first."""
    names = (name for name in dict.fromkeys([*USUAL_RESOURCES, *resources]) if name in resources)
    return ", ".join(f"{title(name)} {spell_amount(name, resources[name])}" for name in names)
