import numpy as np
import pytest

from scheduler_worker.engine.state.cache import Memo


@pytest.mark.parametrize(("size", "kept"), [(1, 4096), (1 << 20, 63), (100 << 20, 1)])
def test_it_keeps_only_the_newest_however_small_or_large_they_are(size, kept):
    memo, value = Memo(), np.empty(size, np.uint8)
    for key in range(2 * kept):
        memo.get(key, lambda: value)
    assert memo.get(kept, lambda: "built again") is value
    assert memo.get(kept - 1, lambda: "built again") == "built again"
