import pytest

from tests.faults import harness


@pytest.mark.timeout(600)
@pytest.mark.parametrize("broker", ["redis", "rabbit"])
def test_the_promises_hold_through_every_fault(broker, request, tmp_path):
    rabbit = request.getfixturevalue("rabbit_server") if broker == "rabbit" else None
    report = harness.run(tmp_path, rabbit, seed=1, kills=12, requests=1000, per_second=200)
    assert report.findings == []
    # The load must have met the cases that it is there for.
    assert report.outcomes["placement.selected"] > report.requests / 3
    assert report.outcomes["allocation.expired"] and report.outcomes["cancelled"]
    assert not report.outcomes["invalid_request"]
