"""Calls that schemathesis makes up from the OpenAPI document, valid and not."""

from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.access import vm
from tests.support.examples import examples

pytestmark = pytest.mark.slow

EXAMPLES = examples(12)
"""Of each route, in each mode. A batch is slow to make up, and is only a list of requests."""
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def stocked(cell):
    """Everything in it is called 0, which is the name that is generated most."""
    cell.client.put_pool({"name": "0", "inventory": {"disk_gb": 100}})
    cell.client.put_host({"name": "0", "inventory": {"vcpu": 8, "0": 8}, "pools": ["0"]})
    cell.client.put_quota("0", {"vcpu": 8})
    cell.client.place(vm(request_id="0", instance_ids=["0"], hold_s=3600))
    return cell


@pytest.mark.parametrize("mode", [GenerationMode.POSITIVE, GenerationMode.NEGATIVE])
def test_every_answer_is_one_that_the_document_describes(stocked, mode):
    schema = schemathesis.openapi.from_dict(stocked.http.get("/openapi.json").json())
    operations = [each.ok() for each in schema.get_all_operations()]
    with requests.Session() as session:
        session.trust_env = False
        for operation in sorted(operations, key=lambda each: each.method == "delete"):
            if mode.is_positive or operation.body or [*operation.iter_parameters()]:
                exercise(operation, mode, stocked.url, session)

    assert not [each for each in stocked.events() if each.get("reason") == "internal_error"]
    assert stocked.client.place(vm(resources={"unheard of": 1})).type == "placement.failed"


def exercise(operation, mode, url, session):
    count = examples(2) if operation.path.endswith("batches") else EXAMPLES

    @settings(max_examples=count, phases=[Phase.generate])
    @given(operation.as_strategy(mode))
    def call(case):
        if would_wait(case):
            case.query["timeout"] = 0
        case.call_and_validate(url, session, checks=CHECKS, timeout=60)

    call()


def would_wait(case):
    sent = case.query.get("timeout") if isinstance(case.query, dict) else None
    for value in sent if isinstance(sent, list) else [sent]:
        with suppress(TypeError, ValueError, OverflowError):
            if 0 < float(value) <= 3600:
                return True
    return False
