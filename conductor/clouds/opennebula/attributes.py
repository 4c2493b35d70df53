"""The values of a host or a datastore that OpenNebula's expressions can see, as attributes."""

import re

from conductor.files.report import Warn
from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import Json

_SECRET = re.compile(r"PASSWORD|SECRET|TOKEN|EC2_ACCESS")
_NUMBER_WITH_SUFFIX = re.compile(r"[0-9]+(\.[0-9]+)? ?[A-Za-z%]+")


def attributes(leaves: dict[str, list[str]], warn: Warn) -> Json:
    found: Json = {}
    for name, values in sorted(leaves.items()):
        if _SECRET.search(name):
            warn(f"{name} looks like a credential, so it is left out")
        elif any(len(value.encode()) > limits.MAX_TEXT for value in values):
            warn(f"{name} is longer than {limits.MAX_TEXT} bytes, so it is left out")
        elif len(values) > 1:
            warn(f"{name} is repeated, so it becomes a list; test it with @>")
            found[name] = values
        else:
            if _NUMBER_WITH_SUFFIX.fullmatch(values[0]):
                warn(f"{name} has letters after its number, so < and > fail on it")
            found[name] = values[0]
    return found
