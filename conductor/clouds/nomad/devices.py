"""A node's devices, those that a task group asks for, and those that an allocation has."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from conductor.clouds.nomad import operands
from conductor.clouds.nomad.records import Device, DeviceRequest, Quantity, Rule
from conductor.clouds.rules import flatten, where
from conductor.files.report import Warn, explain
from scheduler_worker.contract import Constraint, Host, limits
from scheduler_worker.contract.fields import Json, Scalar

_TARGET = re.compile(r"\$\{device\.(vendor|type|model|ids|attr\..+)\}")
_QUANTITY = re.compile(r"(-?[0-9]{1,18}(?:\.[0-9]{1,18})?) ?([A-Za-z/]*)")
_COMPARISONS = {"==": "=", "is": "=", "not": "!="} | {
    op: op for op in ("=", "!=", "<", "<=", ">", ">=")
}
_BYTES = {f"{p}iB": 1024**n for n, p in enumerate("KMGTPE", 1)}
_BYTES |= {f"{p}B": 1000**n for n, p in enumerate("kMGTPE", 1)} | {"KB": 1000}
# In bytes, bytes a second, hertz and watts.
_UNITS: dict[str, int | Decimal] = {"": 1, "MHz": 10**6, "GHz": 10**9}
_UNITS |= _BYTES | {f"{unit}/s": size for unit, size in _BYTES.items()}
_UNITS |= {"mW": Decimal("0.001"), "W": 1, "kW": 10**3, "MW": 10**6, "GW": 10**9}


def offered(groups: list[Device], warn: Warn) -> list[Json]:
    """The healthy ones."""
    units = [(group, unit) for group in groups for unit in group.instances if unit.healthy]
    if len(units) > limits.MAX_DEVICES:
        warn(f"has over {limits.MAX_DEVICES} devices, so they are only counted")
        return []
    # An ID need be unique only in its group.
    namesakes = Counter(unit.id for _, unit in units)
    return [
        {
            "id": (
                unit.id if unit.id and namesakes[unit.id] == 1 else f"{group.type}-{number}"
            ).replace("/", ":"),
            "kind": group.type,
            "attributes": {"vendor": group.vendor, "type": group.type, "model": group.name}
            | {"ids": unit.id}
            | {f"attr.{name}": _value(each) for name, each in group.attributes.items()},
        }
        for number, (group, unit) in enumerate(units)
    ]


def held(given: Iterable[Device], host: Host) -> list[Json]:
    """Those of an allocation's devices that its host offers."""
    names = ("vendor", "type", "model", "ids")
    ids = {(group.vendor, group.type, group.name, id) for group in given for id in group.device_ids}
    return [
        {"id": device.id, "kind": device.kind}
        for device in host.devices
        if tuple(map(device.attributes.get, names)) in ids
    ]


def kind(asked: DeviceRequest) -> str:
    """A name is type, vendor/type or vendor/type/model."""
    return asked.name.split("/")[:2][-1]


def rules(requests: Iterable[DeviceRequest], warn: Warn) -> Json:
    """A request's `devices`, which has one rule for each kind."""
    by_kind = defaultdict(list)
    for asked in requests:
        if asked.count:
            by_kind[kind(asked)].append(flatten(_constraints(asked, warn)))
    found = {}
    for name, (first, *others) in by_kind.items():
        common = [rule for rule in first if all(rule in other for other in others)]
        if any(len(each) > len(common) for each in (first, *others)):
            warn(f"a group asks for unlike {name} devices; only what they all ask is honoured")
        if common:
            found[name] = {"constraints": common}
    return found


def _constraints(asked: DeviceRequest, warn: Warn) -> Iterator[Constraint]:
    if "/" in asked.name:
        vendor, _, *model = asked.name.split("/", 2)
        yield where("vendor", "=", vendor)
        yield from (where("model", "=", each) for each in model)
    for rule in asked.constraints:
        try:
            yield _constraint(rule, warn)
        except ValueError as error:
            warn(f"a constraint of the device {asked.name} is not honoured: {explain(error)}")


def _constraint(rule: Rule, warn: Warn) -> Constraint:
    target, operand, value = _TARGET.fullmatch(rule.l_target), rule.operand or "=", rule.r_target
    if not target or value.startswith("${"):
        raise ValueError(f"{rule.l_target} {operand} {value} is no test of a device's attribute")
    name = target[1]
    if name == "ids" and operand.startswith("set_contains"):
        return where(name, "in", [each.strip() for each in value.split(",")])
    quantity = _QUANTITY.fullmatch(value) if name.startswith("attr.") else None
    if quantity and quantity[2] in _UNITS and operand in _COMPARISONS:
        return where(name, _COMPARISONS[operand], _in_base_unit(quantity[1], quantity[2]))
    return operands.test(name, operand, value, warn)


def _value(attribute: Quantity) -> Scalar:
    if attribute.flag is not None:
        return str(attribute.flag).lower()
    if attribute.number is None:
        return attribute.string
    return _in_base_unit(str(attribute.number), attribute.unit)


def _in_base_unit(number: str, unit: str) -> int | float:
    exact = Decimal(number) * _UNITS.get(unit, 1)
    return int(exact) if abs(exact) < 2**63 and exact == int(exact) else float(exact)
