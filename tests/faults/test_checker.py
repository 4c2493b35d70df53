"""The checker finds each broken promise about events. test_huawei.py does so for the claims."""

import pytest

from tests.faults.small import host, request
from tests.support.checker import FAILED, SELECTED, Record, check

PLACED = {
    "type": SELECTED,
    "event_id": "1",
    "request_id": "a",
    "selections": [{"instance_id": "vm-a", "host": "h1", "pools": {}}],
}
REFUSED = {"type": FAILED, "event_id": "2", "request_id": "a"}


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"events": [PLACED], "answers": [PLACED], "heard": [PLACED, PLACED]}, []),
        ({}, ["lost_request"]),
        ({"events": [PLACED, REFUSED]}, ["two_outcomes"]),
        ({"events": [PLACED], "answers": [REFUSED]}, ["two_outcomes", "missing_event"]),
        ({"events": [REFUSED, REFUSED]}, ["two_outcomes", "repeated_event"]),
        ({"events": [PLACED], "heard": []}, ["missing_event"]),
        ({"events": [PLACED], "instances": []}, ["wrong_instance"]),
    ],
)
def test_findings(seen, expected):
    record = Record([host()], requests=[request("a")], **seen)
    assert [finding.kind for finding in check(record)] == expected
