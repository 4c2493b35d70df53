"""SCHED_REQUIREMENTS as constraints that pass the same hosts."""

import glob
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from conductor.clouds.rules import all_of, any_of, flatten, negate, never, where
from scheduler_worker.contract import Constraint

if TYPE_CHECKING:
    from lark import Lark

CURRENT_VMS = "CURRENT_VMS"
OF_DATASTORE = "disk_gb."
"""Starts the attributes of whatever gives a VM its disk: a pool, or the host itself."""
SEARCH_PATH = (
    "HOST_SHARE", "HOST_SHARE/DATASTORES", "TEMPLATE",
    "MONITORING/CAPACITY", "MONITORING/SYSTEM", "CLUSTER_TEMPLATE",
)  # fmt: skip
"""Where a name is looked for after the host's own fields. The first hit wins."""

# & and | bind equally, from the left.
_GRAMMAR = r"""
    ?start: term | start "&" term -> both | start "|" term -> either
    ?term: "!" term -> negation | "(" start ")" | TEXT OP (TEXT | NUMBER) -> test
    OP: "!=" | "@>" | "=" | "<" | ">"
    TEXT: /[A-Za-z][A-Za-z0-9_]*/ | /"[^"]*"/ | /'[A-Za-z][A-Za-z0-9_]*'/
    NUMBER: /-?[0-9]+(\.[0-9]+)?/
    %ignore /\s+/
"""
_SYNTAX = "tests use =, !=, <, > or @> and are joined by & and |; text with - . or * needs quotes"
# OpenNebula writes these itself, always as integers, so a plain comparison is exact.
_INTEGERS = re.compile(
    r"ID|CLUSTER_ID|(PREV_)?STATE|RUNNING_VMS|VMS_THREAD|CPUSPEED"
    r"|(TOTAL|MAX|FREE|USED)_(CPU|MEM|MEMORY|DISK)|(CPU|MEM|DISK)_USAGE"
)
_GLOB_PART = re.compile(r"\\(.)|\[[!^]?\]?(?:\[:\w+:\]|[^]])*\]", re.DOTALL)
_CLASSES = {
    "[:digit:]": "0-9", "[:lower:]": "a-z", "[:upper:]": "A-Z",
    "[:alpha:]": "a-zA-Z", "[:alnum:]": "a-zA-Z0-9", "[:xdigit:]": "0-9a-fA-F",
}  # fmt: skip


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr")


def requirements(expression: str, *, of_datastore: bool = False) -> list[Constraint]:
    from lark import UnexpectedInput

    if not expression.strip():
        return []
    try:
        tree = _parser().parse(expression)
    except UnexpectedInput as error:
        rest = expression[error.pos_in_stream :]
        raise ValueError(f"has a syntax error near {rest[:40]!r}; {_SYNTAX}") from None
    return flatten([_compile(tree, of_datastore)])


def _compile(node: Any, of_datastore: bool) -> Constraint:
    if node.data == "test":
        name, op, literal = node.children
        return _test(name.strip("\"'"), str(op), literal, of_datastore)
    parts = [_compile(child, of_datastore) for child in node.children]
    if node.data == "negation":
        return negate(*parts)
    return all_of(*parts) if node.data == "both" else any_of(*parts)


def _test(name: str, op: str, literal: Any, of_datastore: bool) -> Constraint:
    if name == CURRENT_VMS and not of_datastore:
        return _current_vms(op, literal)
    attribute = _datastore_attribute(name) if of_datastore else _attribute(name)
    if literal.type == "TEXT":
        return _text_test(attribute, op, literal[1:-1] if literal[0] in "\"'" else str(literal))
    if "." in literal:
        return _number_test(attribute, op, float(literal))
    if _INTEGERS.fullmatch(attribute.removeprefix(OF_DATASTORE)):
        return _number_test(attribute, op, int(literal))
    return _leading_integer_test(attribute, op, int(literal))


def _attribute(name: str) -> str:
    path = name.removeprefix("/HOST/")
    section, _, leaf = path.rpartition("/")
    if path == "VMS/ID":
        return CURRENT_VMS
    if (section and section not in SEARCH_PATH) or not re.fullmatch(r"[\w.-]+", leaf):
        raise ValueError(f"the path {name!r} is not supported; name a host's attribute")
    return leaf


def _datastore_attribute(name: str) -> str:
    path = name.removeprefix("/DATASTORE/").removeprefix("TEMPLATE/")
    if path != "CLUSTERS/ID" and not re.fullmatch(r"[\w.-]+", path):
        raise ValueError(f"the path {name!r} is not supported; name a datastore's attribute")
    return OF_DATASTORE + path.removesuffix("/ID")


def _current_vms(op: str, literal: str) -> Constraint:
    if op not in ("=", "!=") or not literal.isdigit():
        raise ValueError(f"{CURRENT_VMS} takes = or != and a VM's ID")
    runs_it = where(CURRENT_VMS, "contains", int(literal))
    return runs_it if op == "=" else negate(runs_it)


def _text_test(attribute: str, op: str, pattern: str) -> Constraint:
    if op in ("<", ">"):
        raise ValueError(f"{attribute} {op} takes a number")
    if not pattern:
        return never(attribute)
    if op == "@>" or re.search(r"[*?[\\]", pattern):
        match = where(attribute, "glob", _GLOB_PART.sub(_python_glob, pattern))
    else:
        match = where(attribute, "=", pattern)
    # OpenNebula's != fails on a missing attribute, where ours holds.
    return all_of(where(attribute, "exists"), negate(match)) if op == "!=" else match


def _python_glob(part: re.Match[str]) -> str:
    """C's fnmatch has escapes, [^...] and named classes, which Python's lacks."""
    if part[1]:
        return glob.escape(part[1])
    brackets = re.sub(r"^\[\^", "[!", part[0])
    for name, characters in _CLASSES.items():
        brackets = brackets.replace(name, characters)
    if "[:" in brackets or "\\" in brackets:
        raise ValueError(f"the pattern {part[0]} is not supported")
    return brackets


def _number_test(attribute: str, op: str, value: float) -> Constraint:
    if op == "!=":
        return any_of(where(attribute, "<", value), where(attribute, ">", value))
    return where(attribute, "=" if op == "@>" else op, value)


def _leading_integer_test(attribute: str, op: str, value: int) -> Constraint:
    """Against an integer, a value counts as its leading digits: 2.9 is 2, and 8GB is 8."""
    if op == ">":
        return where(attribute, ">=", value + 1) if value >= 0 else where(attribute, ">", value)
    if op == "<":
        return where(attribute, "<=", value - 1) if value <= 0 else where(attribute, "<", value)
    equal = where(attribute, "regex", rf"^{'-' if value < 0 else ''}0*{abs(value)}(\D|$)")
    return all_of(where(attribute, "regex", r"^-?\d"), negate(equal)) if op == "!=" else equal
