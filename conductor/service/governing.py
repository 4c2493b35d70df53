"""Storing a site rule, and saying what it means for the fleet as it stands."""

from dataclasses import replace

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.site import Rule
from scheduler_worker.engine.analysis.violations import rule_warnings, violations
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.rulebook import Rulebook
from scheduler_worker.ledger import site
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot

_VIOLATORS_NAMED = 20


def put_rule(cell: Cell, rule: Rule, by: str, *, dry_run: bool) -> Json:
    # Counted afterwards, so that no VM can arrive between the count and the rule.
    if not dry_run:
        site.store(cell.ledger, rule, by)
    alone = Policy(rulebook=Rulebook([rule]))
    world = replace(take_snapshot(cell.ledger).world(alone), policy=alone)
    against = [each.instance_id for each in violations(world) if each.kind == "rule"]
    return view(rule) | {
        "violations": len(against),
        "violators": against[:_VIOLATORS_NAMED],
        "warnings": rule_warnings(alone.rulebook.rules[0], world.fleet),
    }


def view(rule: Rule) -> Json:
    return {"description": "", "when": [], "require": [], "prefer": [], "keep": []} | rule.to_json()
