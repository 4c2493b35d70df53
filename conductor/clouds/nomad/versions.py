"""Nomad's `version` and `semver` operands, which differ from ours over pre-releases."""

import re

from conductor.clouds.rules import all_of, any_of, negate, text_order, where
from conductor.files.report import Warn
from scheduler_worker.contract import Constraint

_CLAUSE = re.compile(
    r"\s*(~>|[<>!]=|[<>=]|)\s*v?([0-9]+(?:\.[0-9]+)*)(?:-([\w.~-]{1,64}))?(?:\+[\w.~-]+)?\s*",
    re.ASCII,
)
_RELEASE = r"^v?\d+(\.\d+)*(\+|$)"


def clause(name: str, operand: str, text: str, warn: Warn) -> Constraint:
    if not (match := _CLAUSE.fullmatch(text)):
        raise ValueError("takes clauses such as >= 1.2 or < 1.8.0-dev")
    op, version, label = {"": "==", "=": "=="}.get(match[1], match[1]), match[2], match[3]
    if op == "~>" and operand == "semver":
        raise ValueError("~> goes only with `version`")
    if label and op not in ("==", "!=") and any(map(str.isdigit, label.split("."))):
        warn(f"other pre-releases of {version} are compared with {label} as text: 10 is before 9")
    if op == "~>":
        if label:
            return text_order(name, ">=", label, after=_pre_release_of(version))
        op = "~=" if "." in version else ">="
    in_order = _against_label(name, op, version, label) if label else _semver(name, op, version)
    if operand == "semver" or op in ("==", "!="):
        return in_order
    # Here 5.15.0-91-generic is in no order, except among the pre-releases of 5.15.0.
    ordered = f"{_RELEASE}|^{_pre_release_of(version)}" if label else _RELEASE
    return all_of(in_order, where(name, "regex", ordered))


def _semver(name: str, op: str, version: str) -> Constraint:
    """A pre-release comes just before its release, whatever its label."""
    just_before = where(name, "regex", f"^{_pre_release_of(version)}")
    in_range = where(name, "version", op + version)
    if op in ("<", "<=", "!="):
        return any_of(in_range, just_before)
    return all_of(in_range, negate(just_before))


def _against_label(name: str, op: str, version: str, label: str) -> Constraint:
    start = _pre_release_of(version)
    equal = where(name, "regex", rf"^{start}{re.escape(label)}(\+|$)")
    before = any_of(where(name, "version", f"<{version}"), text_order(name, "<", label, start))
    up_to = any_of(before, equal)
    if op in ("==", "<", "<="):
        return {"==": equal, "<": before, "<=": up_to}[op]
    opposite = {"!=": equal, ">=": before, ">": up_to}[op]
    return all_of(where(name, "regex", r"^v?\d"), negate(opposite))


def _pre_release_of(version: str) -> str:
    base = re.escape(re.sub(r"(\.0)+$", "", version))
    return rf"v?{base}(\.0)*-"
