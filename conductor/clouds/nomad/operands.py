"""Nomad's operands as constraints that pass the same nodes."""

import re

from conductor.clouds.nomad import versions
from conductor.clouds.nomad.records import Rule
from conductor.clouds.rules import all_of, any_of, negate, text_order, where
from conductor.files.report import Warn, field
from scheduler_worker.contract import Constraint

_TARGET = re.compile(r"\$\{(node\.(unique\.(id|name)|datacenter|class|pool)|(attr|meta)\..+)\}")
_MIRRORED = {
    "=": "=", "==": "=", "is": "=", "!=": "!=", "not": "!=",
    "<": ">", "<=": ">=", ">": "<", ">=": "<=",
}  # fmt: skip
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def attribute(target: str) -> str:
    """`${attr.cpu.arch}` is our `attr.cpu.arch`."""
    if match := _TARGET.fullmatch(target):
        return match[1]
    raise ValueError(f"{target!r:.60} is not a node's attribute, such as ${{meta.rack}}")


def constraint(rule: Rule, warn: Warn) -> Constraint:
    left, operand, right = rule.l_target, rule.operand or "=", rule.r_target
    with field(f"{left} {operand} {right}".strip()):
        if right.startswith("${"):
            if left.startswith("${") or operand not in _MIRRORED:
                raise ValueError("an attribute on the right is not supported here")
            left, operand, right = right, _MIRRORED[operand], left
        return test(attribute(left), operand, right, warn)


def test(name: str, operand: str, value: str, warn: Warn) -> Constraint:
    match operand:
        case "=" | "==" | "is":
            return where(name, "=", value)
        case "!=" | "not":
            # Nomad compares a missing attribute as empty text.
            differs = where(name, "!=", value)
            return differs if value else all_of(where(name, "exists"), differs)
        case "<" | "<=" | ">" | ">=" if _NUMBER.fullmatch(value):
            if name.endswith("version"):
                warn(f"{name} {operand} {value} fails where it is not a number; use `version`")
            return where(name, operand, float(value) if "." in value else int(value))
        case "<" | "<=" | ">" | ">=":
            return text_order(name, operand, value)
        case "regexp":
            return where(name, "regex", value)
        case "set_contains" | "set_contains_all":
            return all_of(*_members(name, value))
        case "set_contains_any":
            return any_of(*_members(name, value))
        case "version" | "semver":
            return all_of(
                *(versions.clause(name, operand, part, warn) for part in value.split(","))
            )
        case "is_set":
            return where(name, "exists")
        case "is_not_set":
            return negate(where(name, "exists"))
    raise ValueError("the operand is unknown")


def _members(name: str, items: str) -> list[Constraint]:
    escaped = (re.escape(item.strip()) for item in items.split(","))
    return [where(name, "regex", rf"(^|,)\s*{item}\s*(,|$)") for item in escaped]
