"""What a pattern costs is known before it is compiled."""

import pytest
import re2
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError

from scheduler_worker.contract import Constraint, Spec, limits
from scheduler_worker.contract.patterns import compile_cost, compiled
from tests.support.shorthand import rule

PIECES = [*"a.|()*?^]ü", "(?:", "(?i)", "{9}", "{2,30}", "{0}", "[a-z)]", "[](]", "[[:alpha:]]"]
PIECES += [r"\pL", r"\p{Greek}", r"[\pN(]", r"\W", r"\(", r"\Q)\E", r"\Q\E", r"\x{100}"]


@pytest.mark.parametrize(
    "tests",
    [
        [("regex", rf"\pL{{40}}{n}") for n in range(100)],
        [("regex", f"x{n}") for n in range(260)],
        [("regex", "(?:.?){1000}" * 4)],
        [("regex", "a{0,1000}" * 8)],
        [("regex", r"\PL{0}" * 600)],
        [("regex", r"(\pL\Q)\E)(?i){99}")],
        [("glob", "[a-\uffff]" * 50)],
        [("glob", "[" * 4000)],
        [("version", ",".join(f"!={n}.{m}" for m in range(400))) for n in range(50)],
    ],
    ids=lambda tests: ascii(tests[0][1][:12]),
)
@pytest.mark.parametrize("field", ["constraints", "preferences"])
def test_costly_patterns_are_refused_before_any_is_compiled(field, tests):
    rules = [{"not": {"any": [rule("host", text, op)]}} for op, text in tests]
    if field == "preferences":
        rules = [each | {"weight": 1} for each in rules]
    compiled.cache_clear()
    with pytest.raises(ValidationError, match=r"the costliest, at \d+, is the|at most 256 tests"):
        Spec.model_validate({field: rules})
    assert compiled.cache_info().misses == 0


def test_a_constraint_on_its_own_is_bounded_too():
    with pytest.raises(ValidationError, match="to compile"):
        Constraint.model_validate(rule("host", r"\pL{50}", "regex"))


@pytest.mark.parametrize(
    ("op", "text"),
    [("regex", r"^kvm-{}-\d+\.example\.com$"), ("glob", "rack{}-*"), ("version", ">=8.{},<9")],
)
def test_as_many_ordinary_patterns_as_tests_are_allowed(op, text):
    rules = [rule("host", text.format(n), op) for n in range(limits.MAX_TESTS)]
    assert len(Spec.model_validate({"constraints": rules}).constraints) == limits.MAX_TESTS


def test_a_pattern_is_compiled_once():
    assert compiled("regex", "^a") is compiled("regex", "^a")


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join), st.integers(1, 20))
def test_the_cost_of_a_regex_covers_the_program_that_re2_makes(text, copies):
    text = f"(?:{text}){{{copies}}}"
    assume((cost := compile_cost("regex", text)) <= limits.MAX_PATTERN_COST)
    try:
        program = re2.compile(text)
    except re2.error:
        assume(False)
    assert program.programsize <= cost
