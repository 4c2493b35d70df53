"""The array types of the engine. Each has one item per host, or per pool, in name order."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Amounts = NDArray[np.int64]
Scores = NDArray[np.float32]
Rows = NDArray[np.intp]

UNLIMITED = 2**61
PLENTY = 10**9
"""The count of copies where nothing sets a limit."""
