"""A small request must not become a large write."""

import pytest
from pydantic import ValidationError

from scheduler_worker.contract import Constraint, Host, Request
from scheduler_worker.engine.rules.conditions import values_seen
from scheduler_worker.engine.state.fleet import Fleet


def test_long_rules_allow_fewer_instances():
    rules = [{"attribute": "note", "op": "!=", "value": "x" * 4000}] * 10
    fields = {"resources": {"vcpu": 1}, "constraints": rules}
    assert Request(instance_ids=[f"vm-{n}" for n in range(103)], **fields)
    with pytest.raises(ValidationError, match="at most 103 instances"):
        Request(instance_ids=[f"vm-{n}" for n in range(104)], **fields)


def test_a_long_list_is_explained_by_the_items_asked_for_and_a_few_more():
    fleet, traits = Fleet(), [f"t{n}" for n in range(300)]
    fleet.define({"h": Host(name="h", inventory={}, attributes={"traits": traits})}, {})
    rule = Constraint(attribute="traits", op="contains", value=["t299", "t100"])
    shown = ["t100", "t299", *traits[:14], "and 284 more"]
    assert values_seen(rule, fleet, "h") == {"traits": shown}
