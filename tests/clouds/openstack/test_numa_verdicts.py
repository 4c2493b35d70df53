"""Our verdicts on nodes, threads, pages and devices are Nova's, but for the listed differences."""

import sys

from tests.oracle.numa.comparison import compare
from tests.oracle.numa.differences import DIFFERENCES


def test_1000_random_cases():
    tally, faults = compare(sys.executable, cases=1000, seed=1)
    assert faults == []
    assert min(tally["fits for both"], tally["is refused for both"]) > 400
    met = {verdict.partition(": ")[2] for verdict in tally}
    assert met == {"", *(each.__name__ for each in DIFFERENCES)}
