"""Nothing that a release offered is lost. Each JSON file here is the record of one release."""

import json
from pathlib import Path

import pytest

from tests.compatibility.surface import LOWER_BOUNDS, UPPER_BOUNDS, surface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


def still_holds(name, then, now):
    if name.endswith(LOWER_BOUNDS):
        return now is None or now <= then
    if name.endswith(UPPER_BOUNDS):
        return now is None or now >= then
    if name.endswith("requires"):
        return now is not None and set(now) <= set(then)
    if name.endswith("always has"):
        return now is not None and set(now) >= set(then)
    return now == then


def losses(released, current):
    return {
        name: (then, current.get(name, "gone"))
        for name, then in released.items()
        if not still_holds(name, then, current.get(name)) or (then is None and name not in current)
    }


@pytest.mark.parametrize("record", RELEASES, ids=lambda path: path.stem)
def test_the_released_surface_is_whole(cell, record):
    assert losses(json.loads(record.read_text()), surface(cell)) == {}


@pytest.mark.parametrize(
    ("name", "then", "worse", "better"),
    [
        ("command conductor hosts --json", "is a switch", None, "is a switch"),
        ("sent Request.instance_ids maxItems", 1000, 999, 2000),
        ("sent Request.priority minimum", -10, -9, -11),
        ("sent Request requires", ["instance_ids"], ["instance_ids", "labels"], []),
        ("returned Selection always has", ["host"], [], ["host", "numa"]),
    ],
)
def test_a_loss_is_told_from_an_addition(name, then, worse, better):
    assert list(losses({name: then}, {name: worse})) == [name]
    assert losses({name: then}, {name: better}) == {}
