from collections import Counter

import pytest

from tests.support.by_hand import ByHand


@pytest.fixture
def rig(redis_server):
    rig = ByHand(redis_server.url)
    yield rig
    rig.ledger.close()


@pytest.fixture
def calls(rig, monkeypatch):
    """How often each script has run."""
    counts, run = Counter(), rig.ledger._run
    monkeypatch.setattr(rig.ledger, "_run", lambda *args: counts.update(args[:1]) or run(*args))
    return counts
