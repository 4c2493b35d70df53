"""Fleets and requests from files and from other schedulers, as the contract's records."""

from conductor.clouds.reading import read_flavor, read_fleet, read_requests
from conductor.files.report import BadInput

__all__ = ["BadInput", "read_flavor", "read_fleet", "read_requests"]
