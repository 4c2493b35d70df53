"""Overrides give what the patches would have given, one after another."""

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_worker.contract import Host
from scheduler_worker.contract.patches import differences, merge_patch
from scheduler_worker.ledger.overrides import Layers

BASE = Host(
    name="h1", inventory={"vcpu": {"total": 8, "ratio": 4}}, attributes={"a": 1}, pools=["p"]
).to_json()


def patch_of(**fields):
    return st.fixed_dictionaries({}, optional={k: st.none() | v for k, v in fields.items()})


STOCK = st.integers(1, 3) | patch_of(total=st.integers(1, 3), ratio=st.integers(1, 3))
PATCH = patch_of(
    inventory=patch_of(vcpu=STOCK, gpu=STOCK),
    attributes=patch_of(a=st.booleans(), b=st.integers(0, 1)),
    pools=st.sampled_from([[], ["q"]]),
)


@settings(max_examples=200)
@given(st.lists(PATCH, max_size=5))
def test_overrides_compose_as_patches_follow_one_another(patches):
    layers, expected = Layers(BASE, {}), BASE
    for patch in patches:
        try:
            patched = Host.model_validate(merge_patch(expected, patch)).to_json()
        except ValueError:
            continue
        layers, expected = layers.patched(patch, expected), patched
        assert differences(Host.model_validate(layers.merged()).to_json(), expected) == []


def test_a_setting_waits_for_a_resource_that_has_gone():
    overrides = Layers(BASE, {}).patched({"inventory": {"vcpu": {"ratio": 2}}}, BASE).overrides
    assert Layers({"inventory": {}}, overrides).merged() == {"inventory": {}}


def test_true_differs_from_one():
    assert differences({"a": {"b": 1}}, {"a": {"b": True}}) == [
        {"field": "a.b", "before": 1, "after": True}
    ]
