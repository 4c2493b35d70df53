import pytest

from scheduler_worker.contract import Request
from tests.support.shorthand import adopt, ask, hosts, request, result


@pytest.mark.parametrize("action", ["move", "resize", "retry"])
def test_a_request_that_states_a_project_touches_only_that_projects_vms(cell, action):
    cell.add_hosts(*hosts(2))
    adopt(cell, "theirs", "h1", project="shop")
    adopt(cell, "ours", "h1")
    fields = {"action": action} | ({"resources": {"vcpu": 2}} if action == "resize" else {})
    for project in ("default", "other"):
        refused = cell.client.place(Request(**request("theirs", project=project, **fields)))
        assert refused.message == f"Instance theirs does not belong to project {project}"
    assert result(ask(cell, "theirs", **fields)) in ("h1", "h2")
    assert result(ask(cell, "ours", project="default", **fields)) in ("h1", "h2")
