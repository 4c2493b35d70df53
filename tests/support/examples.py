"""How many cases a property test makes up."""

import os

_SHARE = 1 if os.environ.get("THOROUGH") else 4


def examples(thorough):
    """So many under `make test-thorough`, and a quarter as many under `make test`."""
    return max(1, thorough // _SHARE)
