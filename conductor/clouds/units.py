"""Other systems' units as our amounts. Rounding never invents room."""

import math
from decimal import Decimal

from scheduler_worker.contract.fields import from_milli

KIB = 1024


def round_down(amount: float | Decimal, per: int = 1) -> float:
    """For what a host offers."""
    return from_milli(math.floor(Decimal(str(amount)) * 1000 / per))


def round_up(amount: float | Decimal, per: int = 1) -> float:
    """For what a VM takes."""
    return from_milli(math.ceil(Decimal(str(amount)) * 1000 / per))
