import numpy as np
import pytest

from scheduler_worker.engine.state.cache import Cache


@pytest.mark.parametrize(("size", "kept"), [(1, 4096), (1 << 20, 63), (100 << 20, 1)])
def test_it_keeps_only_the_newest_however_small_or_large_they_are(size, kept):
    cache, value = Cache(), np.empty(size, np.uint8)
    for key in range(2 * kept):
        cache.get(key, lambda: value)
    assert cache.get(kept, lambda: "built again") is value
    assert cache.get(kept - 1, lambda: "built again") == "built again"
