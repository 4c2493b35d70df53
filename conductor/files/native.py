"""Our own records: hosts, pools, quotas, instances, rules, the policy and an export's lines."""

from typing import Any

from pydantic import BaseModel

from conductor.files import host_rows
from conductor.files.fleet import Fleet
from conductor.files.import_data import ImportData
from conductor.files.report import Entry, Warn
from scheduler_worker.contract import Adoption, Host, Policy, Pool, Quota, Rule
from scheduler_worker.contract.fields import USUAL_RESOURCES, Json, Name
from scheduler_worker.ledger.maintenance.saved_lines import check_saved_line

_SECTIONS = {"hosts": "host", "pools": "pool", "quotas": "quota", "instances": "instance"}
_SECTIONS |= {"rules": "rule", "policy": "policy"}


class _Project(BaseModel):
    project: Name


def add(entry: Entry, fleet: Fleet, warn: Warn) -> None:
    if not isinstance(entry.data, dict):
        raise ValueError("must be an object of named fields")
    if entry.section == "row":
        _add_row(entry.place, entry.data, fleet, warn)
        return
    if "saved" in entry.data:
        fleet.data.saved.append(check_saved_line(entry.data))
        return
    record = _lower_keys(entry.data)
    match record.pop("kind", None) or _SECTIONS.get(entry.section) or _kind(record):
        case "host" if "inventory" not in record and host_rows.is_header(record):
            _add_row(entry.place, record, fleet, warn)
        case "host":
            if fleet.partial:
                record.setdefault("inventory", {})
            _add_host(entry.place, record, fleet)
            _check_case(record["inventory"], warn)
        case "pool":
            fleet.add_pool(entry.place, Pool.model_validate(record))
        case "quota":
            project = _Project.model_validate(record).project
            fleet.add_quota(entry.place, project, Quota.model_validate(record))
        case "instance":
            fleet.add_instance(entry.place, Adoption.model_validate(record))
        case "rule":
            fleet.add_rule(entry.place, Rule.model_validate(record))
        case "policy":
            fleet.set_policy(entry.place, Policy.model_validate(record))
        case "request":
            raise ValueError("is a request, which goes to `conductor place --file`")
        case other:
            raise ValueError(f"kind: takes {', '.join(_SECTIONS.values())}, not {other!r:.60}")


def _kind(record: Json) -> str:
    if "instance_id" in record:
        return "instance"
    if "instance_ids" in record:
        return "request"
    if "inventory" not in record and record.keys() & {"require", "prefer", "when"}:
        return "rule"
    return "quota" if "limits" in record else "host"


def _lower_keys(record: dict[Any, Any]) -> Json:
    lowered = {str(key).lower(): value for key, value in record.items()}
    if len(lowered) < len(record):
        raise ValueError("has two fields that differ only in letter case")
    return lowered


def _check_case(inventory: Json, warn: Warn) -> None:
    for name in inventory:
        if name not in USUAL_RESOURCES and name.lower() in USUAL_RESOURCES:
            warn(f"inventory.{name} is not the resource {name.lower()}: letter case counts")


def _add_row(place: str, row: Json, fleet: Fleet, warn: Warn) -> None:
    record = host_rows.host_record(row, warn)
    if not (record["inventory"] or fleet.partial):
        raise ValueError(
            "gives no amount of any resource, such as vcpu or memory_mb; "
            "to add only this to a host that exists, use --merge"
        )
    _add_host(place, record, fleet)


def _add_host(place: str, record: Json, fleet: Fleet) -> None:
    state = record.get("state", "ready")
    if state not in ("ready", "cordoned", "stale"):
        raise ValueError(f"state: takes ready, cordoned or stale, not {state!r:.60}")
    cordon = record.get("cordon_reason") or "" if state == "cordoned" else None
    host = Host.model_validate(record)
    fleet.add_host(place, host, cordon=cordon)
    if overrides := record.get("overrides"):
        fleet.data.overrides |= ImportData(overrides={host.name: overrides}).overrides
