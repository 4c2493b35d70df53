import pytest

from tests.faults import harness
from tests.faults.deployments import Single

pytestmark = pytest.mark.slow


@pytest.mark.timeout(600)
@pytest.mark.parametrize("broker", ["redis", "rabbit"])
def test_the_promises_hold_through_every_fault(broker, request, tmp_path):
    rabbit = request.getfixturevalue("rabbit_server") if broker == "rabbit" else None
    with Single(tmp_path, rabbit) as deployment:
        report = harness.run(tmp_path, deployment, seed=1, faults=1, requests=1000, per_second=100)
    assert report.findings == []
    # The load must have met the cases that it is there for.
    assert report.outcomes["placement.selected"] > report.work["place requests"] / 3
    assert report.outcomes["allocation.expired"] and report.outcomes["cancelled"]
    assert all(report.work[f"{action} requests"] for action in ("retry", "move", "resize"))
    assert report.outcomes["instance.preempted"] and report.work["refusals that met kept room"]
    assert report.work["rule edits"] and report.work["host edits"]
