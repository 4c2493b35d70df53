"""Our side of the comparison with Nova, which `python -m tests.oracle` makes in full."""

import pytest

from tests.oracle import ours
from tests.oracle.differences import DIFFERENCES


@pytest.mark.parametrize("difference", DIFFERENCES, ids=lambda each: each.name)
def test_each_intended_difference_has_the_verdict_that_is_stated(difference):
    assert ours.verdict_on_one_host(difference.cloud) == difference.ours
