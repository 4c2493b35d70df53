"""A column keeps some answers, which must never be out of date."""

import random

import numpy as np

from scheduler_worker.engine.state.columns import Column, Stock


def test_room_follows_usage_and_rows_and_an_answer_once_given_stays():
    chance, stock = random.Random(0), Stock(capacity=40, largest=30, floor=0)
    column, used, given = Column(3, dict.fromkeys(range(3), stock), {}), [0, 0, 0], []
    for step in range(2000):
        row, amount = chance.randrange(3), chance.choice([*range(1, 12), 31, 2**31])
        used[row] = chance.choice([0, 5, 10, 20, 33, 45])
        column.set_used(row, stock, used[row])
        if step % 7 == 0:
            column.rearrange(np.array([1, 2, 0]))
            used = [*used[1:], used[0]]
        given.append((column.has_room(amount), [amount <= min(40 - each, 30) for each in used]))
    assert [list(answer) for answer, _ in given] == [right for _, right in given]
