import pytest

from conductor.files.import_data import ImportData
from conductor.service.importing import world_of
from conductor.service.planning import plan as dry_run
from scheduler_worker.contract import Request
from scheduler_worker.engine.state.policy import Policy


@pytest.fixture
def make_world():
    """Hosts are given by name, with 8 vcpu unless they say otherwise; VMs too, with 1."""

    def make(hosts, vms=None, policy=None, **more):
        data = ImportData(
            hosts=[{"name": name, "inventory": {"vcpu": 8}} | hosts[name] for name in hosts],
            instances=[
                {"instance_id": name, "resources": {"vcpu": 1}} | vm
                for name, vm in (vms or {}).items()
            ],
            **more,
        )
        return world_of(data, Policy(**policy or {}), 1_000_000)[0]

    return make


@pytest.fixture
def plan():
    """A dry run's event, with `host` for the first selection and `scores` by host."""

    def run(world, **fields):
        size = {} if "action" in fields else {"resources": {"vcpu": 1}}
        found = dry_run(Request.model_validate({"instance_ids": ["vm"]} | size | fields), world)
        selections = found["outcome"].get("selections")
        return found["outcome"] | {
            "host": selections and selections[0]["host"],
            "scores": {each["host"]: each["scores"] for each in found["hosts"] if each["fits"]},
        }

    return run
