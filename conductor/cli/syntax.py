"""The command line's short forms for sizes, rules and groups."""

import json
import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from conductor.cli.output import UsageError, warn
from conductor.files.host_rows import attribute
from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Op
from scheduler_worker.contract.errors import describe
from scheduler_worker.contract.fields import Json

M = TypeVar("M", bound=BaseModel)

_NUMBER = r"\d+(?:\.\d+)?"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([MGT])(?:i?B|i)?)?", re.IGNORECASE | re.ASCII)
_POWERS = {"M": 0, "G": 1, "T": 2}
_UNITS = {"memory_mb": "M", "disk_gb": "G"}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_OPS = " ".join(get_args(Op))
_WORDS = "|".join(op for op in get_args(Op) if op[0].isalpha())
_TEST = re.compile(
    rf"(?P<attribute>[^\s=!<>]+)(?:\s*(?P<sign>[!<>=]=|[<>=])|\s+(?P<word>{_WORDS})\b)(?P<value>.*)"
)
_WEIGHT = re.compile(rf"\s*([-+]?{_NUMBER})\s*:(.*)", re.DOTALL)


def given(fields: Json) -> Json:
    """Without those that say nothing. An empty `numa` does: it asks for one node."""
    return {k: v for k, v in fields.items() if v not in (None, [], {}) or (k, v) == ("numa", {})}


def checked(model: type[M], fields: Json) -> M:
    """A record from the fields that were given."""
    try:
        return model.model_validate(given(fields))
    except ValidationError as error:
        raise UsageError(describe(error.errors())) from None


def resources(
    vcpu: str | None, memory: str | None, disk: str | None, others: Sequence[str] | None
) -> Json:
    found = amounts(others or ())
    if vcpu is not None:
        found["vcpu"] = _number(vcpu, "--vcpu")
    if memory is not None:
        found["memory_mb"] = _size(memory, "M", "--memory")
    if disk is not None:
        found["disk_gb"] = _size(disk, "G", "--disk")
    return found


def spec(
    wanted: Json,
    require: Sequence[str] | None,
    prefer: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    flavor: tuple[str | None, Path | None] = (None, None),
    labels: Sequence[str] | None = None,
    allow_unsupported: bool = False,
) -> Json:
    """A VM's resources and rules: a flavor's, if one is named, with the flags' over them."""
    name, path = flavor
    if (name is None) != (path is None):
        raise UsageError("--flavor and --flavors go together")
    base: Json = {}
    if name is not None and path is not None:
        from conductor.clouds import read_flavor

        template, warnings = read_flavor(path, name)
        warn(warnings)
        base = with_unsupported(template.to_json(), allow_unsupported)
    return base | {
        "resources": base.get("resources", {}) | wanted,
        "constraints": [*base.get("constraints", ()), *map(constraint, require or ())],
        "preferences": [*base.get("preferences", ()), *map(preference, prefer or ())],
        "groups": [group(text) for text in groups or ()],
        "labels": base.get("labels", {}) | attributes(labels or ()),
    }


def with_unsupported(body: Json, allowed: bool) -> Json:
    """A translated request. If allowed, its needs that we cannot check warn and do not refuse."""
    from conductor.clouds.rules import SUPPORTS

    rules = body.get("constraints", [])
    if not (needs := [rule for rule in rules if rule.get("attribute") == SUPPORTS]):
        return body
    if not allowed:
        warn(["No host is known to meet such a need; --allow-unsupported goes ahead without it"])
        return body
    return body | {
        "constraints": [rule for rule in rules if rule not in needs],
        "warnings": [f"{rule['value']} is not honoured" for rule in needs[: limits.MAX_WARNINGS]],
    }


def attributes(pairs: Sequence[str], removed: Sequence[str] = ()) -> Json:
    """A host's attributes or a VM's labels. Those to remove are null, as in a merge patch."""
    found: Json = dict.fromkeys(removed)
    for pair in pairs:
        title, _, text = map(str.strip, pair.partition("="))
        if not (title and text):
            raise UsageError(f"{pair!r} must be NAME=VALUE")
        name, value = attribute(title, text)
        if name in found:
            raise UsageError(f"{name} is given twice")
        found[name] = value
    return found


def amounts(pairs: Sequence[str]) -> Json:
    found = {}
    for pair in pairs:
        name, sign, amount = pair.rpartition("=")
        if not sign:
            raise UsageError(f"{pair!r} must be NAME=AMOUNT, such as gpu=2")
        name = name.strip()
        found[name] = _size(amount, _UNITS[name], name) if name in _UNITS else _number(amount, name)
    return found


def constraint(text: str) -> Json:
    text = text.strip()
    if text.startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise UsageError(f"The rule {text!r} is not JSON: {error}") from None
    match = _TEST.fullmatch(text)
    if match is None:
        if text.startswith("not "):
            return {"not": constraint(text.removeprefix("not "))}
        raise UsageError(f"The rule {text!r} must be ATTRIBUTE OP VALUE, with OP one of {_OPS}")
    op, value = (match["sign"] or match["word"]).replace("==", "="), match["value"].strip()
    test: Json = {"attribute": match["attribute"], "op": op}
    if op in ("glob", "regex", "version"):
        return test | {"value": _scalar(value) if value.startswith('"') else value}
    bare = re.sub(rf"{_QUOTED}|'[^']*'", "_", value)
    if bare.startswith(tuple("=<>~")):
        raise UsageError(
            f"The rule {text!r} has an unknown operator: use one of {_OPS}, or quote the value"
        )
    if re.search(r"\s(and|or|&&?|\|\|?)\s", bare, re.IGNORECASE):
        raise UsageError(
            f"The rule {text!r} joins tests: repeat the option for `and`, use `in` or JSON for "
            "`or`, or put the value in double quotes"
        )
    if op in ("in", "not_in", "contains"):
        items = re.findall(rf"\s*{_QUOTED}|[^,]+", value.removeprefix("[").removesuffix("]"))
        return test | {"value": [_scalar(item.strip()) for item in items] or None}
    return test | ({"value": _scalar(value)} if value else {})


def preference(text: str) -> Json:
    weighted = _WEIGHT.fullmatch(text)
    if weighted:
        return constraint(weighted[2]) | {"weight": float(weighted[1])}
    return {"weight": 50} | constraint(text)


def group(text: str) -> Json:
    name, *parts = text.split(":")
    if not 1 <= len(parts) <= 3:
        raise UsageError(f"The group {text!r} must be NAME:POLICY[:SCOPE[:MAX or PARTITION]]")
    found: Json = {"name": name, **dict(zip(("policy", "scope"), parts, strict=False))}
    if len(parts) == 3 and parts[0] == "partition":
        found["partition"] = parts[2]
    elif len(parts) == 3:
        found["max_per_domain"] = _scalar(parts[2])
    return found


def _scalar(text: str) -> Any:
    """A number, boolean or quoted text as JSON has them; anything else is text as it stands."""
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError:
        return text
    return value if isinstance(value, str | int | float) else text


def _number(text: str, what: str) -> float:
    if not re.fullmatch(_NUMBER, text.strip(), re.ASCII):
        raise UsageError(f"{what} takes a number such as 4 or 0.5, not {text!r}")
    return float(text)


def _size(text: str, unit: str, what: str) -> float:
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise UsageError(f"{what} takes a size such as 512MiB, 16GiB or 2TiB, not {text!r}")
    power = _POWERS[(match[2] or unit).upper()] - _POWERS[unit]
    thousandths = Decimal(match[1]) * Decimal(1024) ** power * 1000
    return float(thousandths.to_integral_value(ROUND_CEILING) / 1000)
