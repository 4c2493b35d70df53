"""Gives a commit and the working tree the same requests, and compares all that they answer.

    python -m tests.compatibility [COMMIT]

It exits with 1 on a difference. Event IDs and times are set aside.
"""

import argparse
import json
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility.episodes import Episode
from tests.support.cells import ProcessCell
from tests.support.commits import RELEASED, WORKING_TREE, unpacked
from tests.support.servers import RedisServer

_VARYING = re.compile(r'\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)|(?<="event_id": ")\w+')


def play(source, folder, seeds):
    """Each episode starts on an empty ledger, so a difference cannot spread beyond it."""
    with (
        RedisServer(folder) as redis,
        ProcessCell(redis.url, folder, source, cell="compared", audit_every_s=0).start() as cell,
    ):
        for seed in seeds:
            yield Episode(cell.http, seed).run()
            redis.client.flushall()


def differences(then, now, additions, path=""):
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then if additions else then | now:
            both = then.get(key, "(absent)"), now.get(key, "(absent)")
            yield from differences(*both, additions, f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for position, both in enumerate(zip(then, now, strict=True)):
            yield from differences(*both, additions, f"{path}[{position}]")
    elif json.dumps(then) != json.dumps(now):
        yield f"{path}: was {then!r:.400}\n  and is {now!r:.400}"


def first_difference(then, now, additions):
    for (call, old), (_, new) in zip(then.answers, now.answers, strict=False):
        old, new = (json.loads(_VARYING.sub("", json.dumps(each))) for each in (old, new))
        for found in differences(old, new, additions):
            return f"{call}\n  {found}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=RELEASED)
    parser.add_argument("--episodes", type=int, default=40, help="each has about 70 requests")
    parser.add_argument("--ignore-added-fields", action="store_true")
    args = parser.parse_args()
    seeds = range(args.episodes)
    with TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        sources = {"then": unpacked(args.commit, folder), "now": WORKING_TREE}
        runs = (play(source, Path(folder, name), seeds) for name, source in sources.items())
        then, now = threads.map(list, runs)

    differing = 0
    for seed, *both in zip(seeds, then, now, strict=True):
        if found := first_difference(*both, args.ignore_added_fields):
            differing += 1
            print(f"Episode {seed}: {found}")
    events = (event for episode in then for event in episode.answers[-1][1])
    kinds = Counter(e["reason"] if e["type"] == "placement.failed" else e["type"] for e in events)
    print("Events:", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    print(
        f"{sum(len(each.request_ids) for each in then)} requests and "
        f"{sum(len(each.answers) for each in then)} answers in {len(seeds)} episodes; "
        f"{differing} episodes differ from {args.commit}"
    )
    sys.exit(bool(differing))


main()
