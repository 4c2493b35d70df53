"""From the weighers' scores to the best hosts."""

from collections.abc import Sequence

import numpy as np

from scheduler_worker.engine.rules.weighers import locality
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World

_OUT = np.float32(1e30)
"""Taken from the score of a host that is out of the running. No score can make up for it."""
_LOWEST_SCORE = -1e29


def best_rows(fits: Mask, scores: dict[str, Scores], world: World, count: int) -> list[int]:
    """Up to `count` of the fitting hosts, the one to choose first."""
    weights = world.policy.weights
    tiers = list(scores.values()) if weights is None else _weighted(scores, world)
    rows = _best(fits, tiers, count)
    if world.own_share is None or not rows:
        return rows
    # A worker's share overrides only the strategy: among hosts that equal the best in all else.
    equals = fits & world.own_share
    for name, each in scores.items():
        if name != "strategy":
            equals &= each == each[rows[0]]
    return list(dict.fromkeys(_best(equals, [scores["strategy"]], 1) + rows))[:count]


def _weighted(scores: dict[str, Scores], world: World) -> list[Scores]:
    """Locality goes ahead of the sum, unless the policy gives it a weight."""
    given = world.policy.weights or {}
    ahead = {locality.WEIGHER.id} & scores.keys() - given.keys()
    weights = {name: given.get(name, 1.0) for name in scores if name not in ahead}
    whole = sum(weights.values()) or 1.0
    total = np.zeros(len(world.fleet.hosts), np.float32)
    for name, weight in weights.items():
        total += np.float32(weight / whole) * scores[name]
    return [*(scores[name] for name in ahead), total]


def _best(running: Mask, tiers: Sequence[Scores], count: int) -> list[int]:
    """The best rows by the first tier; the later tiers, and then the name, break its ties."""
    if len(tiers) > 1:
        # Mostly, enough of the hosts have the top score, and finding them is cheap.
        top = running & (tiers[0] == tiers[0][tiers[0].argmax()])
        if np.count_nonzero(top) >= count:
            return _best(top, tiers[1:], count)
    scores = _masked(tiers[0], running)
    rows: list[int] = []
    while len(rows) < count:
        row = int(scores.argmax())
        if scores.item(row) < _LOWEST_SCORE:
            break
        if len(tiers) == 1:
            rows.append(row)
            scores[row] = -_OUT
        else:
            tied = scores == scores[row]
            rows += _best(tied, tiers[1:], count - len(rows))
            if len(rows) < count:
                scores -= _OUT * tied
    return rows


def _masked(scores: Scores, running: Mask) -> Scores:
    # Assigning through a mask is several times quicker while few are out, and far slower after.
    out = len(running) - np.count_nonzero(running)
    if out > len(running) // 32:
        masked = (~running).astype(np.float32)
        masked *= -_OUT
        masked += scores
        return masked
    masked = scores.copy()
    if out:
        masked[~running] = -_OUT
    return masked
