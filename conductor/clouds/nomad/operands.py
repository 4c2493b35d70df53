"""Nomad's operands as constraints that pass the same nodes."""

import re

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
_CLAUSE = re.compile(r"\s*(~>|[<>!]=|[<>=]|)\s*v?([0-9]+(?:\.[0-9]+)*)\s*")
_RELEASE = r"^v?\d+(\.\d+)*(\+|$)"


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
        return _test(attribute(left), operand, right, warn)


def _test(name: str, operand: str, value: str, warn: Warn) -> Constraint:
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
        case "version":
            return all_of(*(_version(name, *_clause(part)) for part in value.split(",")))
        case "semver":
            return all_of(*(_semver(name, *_clause(part)) for part in value.split(",")))
        case "is_set":
            return where(name, "exists")
        case "is_not_set":
            return negate(where(name, "exists"))
    raise ValueError("the operand is unknown")


def _members(name: str, items: str) -> list[Constraint]:
    escaped = (re.escape(item.strip()) for item in items.split(","))
    return [where(name, "regex", rf"(^|,)\s*{item}\s*(,|$)") for item in escaped]


def _clause(text: str) -> tuple[str, str]:
    if match := _CLAUSE.fullmatch(text):
        return {"": "==", "=": "=="}.get(match[1], match[1]), match[2]
    raise ValueError("takes clauses such as >= 1.2; one that names a pre-release is not supported")


def _version(name: str, op: str, version: str) -> Constraint:
    """Under `version` a pre-release, such as 5.15.0-91-generic, passes nothing but !=."""
    if op == "!=":
        return _semver(name, op, version)
    if op == "~>":
        op = "~=" if "." in version else ">="
    return all_of(where(name, "version", op + version), where(name, "regex", _RELEASE))


def _semver(name: str, op: str, version: str) -> Constraint:
    """Under `semver` a pre-release comes just before its release, whatever its label."""
    if op == "~>":
        raise ValueError("~> goes only with `version`")
    base = re.escape(re.sub(r"(\.0)+$", "", version))
    just_before = where(name, "regex", rf"^v?{base}(\.0)*-")
    in_range = where(name, "version", op + version)
    if op in ("<", "<=", "!="):
        return any_of(in_range, just_before)
    return all_of(in_range, negate(just_before))
