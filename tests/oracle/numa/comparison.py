"""Compares our verdicts on nodes, threads, pages and devices with those of the real Nova."""

import json
import subprocess
from collections import Counter
from copy import deepcopy
from pathlib import Path
from random import Random

from tests.oracle.numa import ours
from tests.oracle.numa.cases import random_case
from tests.oracle.numa.differences import DIFFERENCES


def rewritten(case, differences):
    case = deepcopy(case)
    for each in differences:
        each(case["host"], case["guest"])
    return case


def ask_nova(python, cases):
    command = [python, "-B", "-I", Path(__file__).with_name("ask_nova.py")]
    text = "\n".join(map(json.dumps, cases))
    run = subprocess.run(command, input=text, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(f"Nova did not run with {python}:\n{run.stderr[-1000:]}")
    return map(json.loads, run.stdout.splitlines())


def compare(nova_python, cases, seed):
    """How many cases had each verdict, and the differences that are not intended."""
    rng = Random(seed)
    random = [random_case(rng, number) for number in range(cases)]
    # Nova judges each case as it is, and with one more of the differences each time.
    steps = [DIFFERENCES[:count] for count in range(len(DIFFERENCES) + 1)]
    answers = ask_nova(nova_python, [rewritten(case, step) for case in random for step in steps])
    tally, faults = Counter(), []
    for case in random:
        we, theirs = ours.fits(case), [next(answers) for _ in steps]
        verdict = "fits" if we else "is refused"
        if we != theirs[-1]:
            faults.append(f"For us it {verdict}: {json.dumps(case)}")
        elif we == theirs[0]:
            tally[f"{verdict} for both"] += 1
        else:
            tally[f"{verdict} only for us: {DIFFERENCES[theirs.index(we) - 1].__name__}"] += 1
    return tally, faults
