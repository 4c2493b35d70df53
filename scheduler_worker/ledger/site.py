"""The site's rules and policy, as the ledger keeps them: JSON in the hash `site`."""

import json
from collections.abc import Mapping

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.patches import differences
from scheduler_worker.contract.site import Policy, Rule
from scheduler_worker.ledger import changes
from scheduler_worker.ledger.connection import (
    ConflictError,
    Ledger,
    LedgerUnavailableError,
    NotFoundError,
    unpack,
)

POLICY, RULE = "policy", "rule/"
"""The hash's fields: the policy, and this prefix with each rule's name."""

Stored = Mapping[str, str]
"""The hash, or a part of it."""

TOO_MANY = f"A cell takes at most {limits.MAX_RULES} rules"
_ROUNDS = 10


def field_of(record: Rule | Policy) -> str:
    return f"{RULE}{record.name}" if isinstance(record, Rule) else POLICY


def kind_and_name(field: str) -> tuple[str, str]:
    kind, _, name = field.partition("/")
    return kind, name or kind


def rules_in(stored: Stored) -> list[Rule]:
    return [Rule.model_validate_json(stored[f]) for f in sorted(stored) if f.startswith(RULE)]


def policy_in(stored: Stored) -> Policy | None:
    return Policy.model_validate_json(stored[POLICY]) if POLICY in stored else None


def read(ledger: Ledger, field: str | None = None) -> dict[str, str]:
    """All of the hash, or one field if it is there."""
    if field:
        [text] = ledger.fields("site", [field])
        return {field: text} if text else {}
    flat = ledger.read(("HGETALL", ledger.key("site")))[0]
    return {name.decode(): unpack(raw) for name, raw in zip(flat[::2], flat[1::2], strict=True)}


def store(ledger: Ledger, record: Rule | Policy, by: str, note: str = "") -> None:
    args: Json = {"text": record.canonical()}
    if isinstance(record, Policy):
        penalty_ms = round(record.penalty_s * 1000)
        args["settings"] = {"max_builds": record.max_builds_per_host, "penalty_ms": penalty_ms}
    else:
        args["most_rules"] = limits.MAX_RULES
    _write(ledger, field_of(record), args, by, note)


def delete(ledger: Ledger, field: str, by: str) -> None:
    """Deleting what is not there changes nothing."""
    _write(ledger, field, {}, by)


def rule(ledger: Ledger, name: str) -> Rule:
    for found in rules_in(read(ledger, RULE + name)):
        return found
    raise NotFoundError(f"There is no rule {name}")


def _write(ledger: Ledger, field: str, args: Json, by: str, note: str = "") -> None:
    kind, name = kind_and_name(field)
    for _ in range(_ROUNDS):
        seen, text = read(ledger, field).get(field), args.get("text")
        if seen == text:
            ledger.read(("PING",), durable=True)  # this may repeat a write that no replica has
            return None
        fields = differences(*(json.loads(each or "{}") for each in (seen, text)))
        action = "removed" if not text else "changed" if seen else "created"
        change = changes.entry(by, action, kind, [name], fields, note)
        match ledger.run("site", args | {"field": field, "seen": seen, "change": change}):
            case "written":
                return changes.announce(change)
            case "full":
                raise ConflictError(TOO_MANY)
    raise LedgerUnavailableError(f"The {kind} keeps changing")
