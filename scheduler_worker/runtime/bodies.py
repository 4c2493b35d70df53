"""JSON and msgpack as others send them. No other format is ever decoded."""

import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jiter
import msgpack

from scheduler_worker.contract.fields import Json

Pairs = list[tuple[str, Any]]


def distinct(pairs: Pairs) -> Json:
    """A map of these pairs. Parsers keep the last of two values, which would ignore the first."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!s:.80}: is given twice")
    return fields


def parse_json(body: bytes, make_map: Callable[[Pairs], Any] = distinct) -> Any:
    """Raises ValueError. NaN passes, so that the record's own check can name the field."""
    body = body.removeprefix(BOM_UTF8)
    with suppress(ValueError):
        return jiter.from_json(body, catch_duplicate_keys=True)
    # Only a faulty body is read again: to name the fault, or to show `make_map` its repeated key.
    try:
        text = body.decode()
        jiter.from_json(body)
    except UnicodeDecodeError:
        raise ValueError("The body is not JSON: it must be in UTF-8") from None
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        raise ValueError(f"The body is not JSON: {cause}") from None
    return json.loads(text, object_pairs_hook=make_map)


def parse_msgpack(body: bytes, make_map: Callable[[Pairs], Any] | None = distinct) -> Any:
    """Raises ValueError."""
    try:
        return msgpack.unpackb(body, object_pairs_hook=make_map)
    except msgpack.StackError:
        raise ValueError("The body is nested too deeply") from None
    except (ValueError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"The body is not msgpack: {str(error) or 'it is garbled':.200}") from None
