"""An import's site rules and policy. A rule that the import lacks is never removed."""

import json

from conductor.files.import_data import ImportData, Mode
from conductor.service.importing.report import Report
from scheduler_worker.contract import Policy, Rule, limits
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.patches import differences
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import site
from scheduler_worker.ledger.policy import check_policy, governed


def rehearse_site(
    data: ImportData, world: World, stored: site.Stored, mode: Mode, report: Report
) -> list[Rule | Policy]:
    """Put the world under the rules and policy as they will be. Returns those to store."""
    if not all(rule.name for rule in data.rules):
        raise InvalidRequestError("rules: each needs its name")
    if data.policy:
        check_policy(data.policy)
    records: list[Rule | Policy] = [*data.rules, *([data.policy] if data.policy else [])]
    writes = {}
    for field, record in {site.field_of(each): each for each in records}.items():
        kind, name = site.kind_and_name(field)
        fields = differences(json.loads(stored.get(field, "{}")), record.to_json())
        verdict = "created" if field not in stored else "changed" if fields else "unchanged"
        if verdict == "changed" and mode == "merge":
            verdict = "kept"
            report.warn_of(kind, name, "stays as it is, since --merge only adds")
        elif verdict != "unchanged":
            writes[field] = record
            # One that was deleted leaves no trace, so any new one may be its return.
            if stored or world.instances:
                report.change(verdict, kind, name, fields if verdict == "changed" else ())
        report.counts[kind][verdict] += 1
    if writes:
        after = {**stored, **{field: record.canonical() for field, record in writes.items()}}
        if len(after.keys() - {site.POLICY}) > limits.MAX_RULES:
            raise InvalidRequestError(f"rules: {site.TOO_MANY}")
        world.policy = governed(world.policy, after)
    return list(writes.values())
