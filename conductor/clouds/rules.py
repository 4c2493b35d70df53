"""Shorthand for the constraints that translators build."""

import glob
import re
from collections.abc import Iterable
from typing import Any

from scheduler_worker.contract import Constraint
from scheduler_worker.contract.errors import printable

SUPPORTS = "scheduler.supports"

_LAST_CHARACTER = r"\x{10ffff}"


def where(attribute: str, op: str, value: Any = None) -> Constraint:
    return Constraint.model_validate({"attribute": attribute, "op": op, "value": value})


def never(attribute: str) -> Constraint:
    """Fails on every host, and names the attribute in the explanation."""
    return where(attribute, "in", [])


def unsupported(need: str) -> Constraint:
    """Stands for a need that we cannot model. It passes no host, unless the caller waives it."""
    return where(SUPPORTS, "contains", printable(need)[:200])


def negate(rule: Constraint) -> Constraint:
    return Constraint.model_validate({"not": rule})


def flatten(rules: Iterable[Constraint]) -> list[Constraint]:
    """Rules that must all hold, each once and on its own, so that a refusal can name one."""
    return list({str(part): part for rule in rules for part in rule.all or [rule]}.values())


def all_of(*rules: Constraint) -> Constraint:
    parts = flatten(rules)
    return parts[0] if len(parts) == 1 else Constraint(all=parts)


def any_of(*rules: Constraint) -> Constraint:
    parts = [part for rule in rules for part in rule.any or [rule]]
    return parts[0] if len(parts) == 1 else Constraint(any=parts)


def has_text(attribute: str, text: str) -> Constraint:
    """The attribute is this text, or is a list that holds it."""
    return where(attribute, "glob", glob.escape(text))


def text_order(attribute: str, op: str, text: str, after: str = "") -> Constraint:
    """Order by code point, of what follows the pattern `after`. Our own < and > are numeric."""
    nothing = rf"[^\x00-{_LAST_CHARACTER}]"
    pattern = {">": ".", ">=": "", "<": nothing, "<=": "$"}[op]
    for character in map(re.escape, reversed(text)):
        decided = rf"[^\x00-{character}]" if ">" in op else f"$|[^{character}-{_LAST_CHARACTER}]"
        pattern = f"({decided}|{character}{pattern})"
    return where(attribute, "regex", f"(?s)^{after}{pattern}")
