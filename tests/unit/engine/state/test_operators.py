import pytest
from pydantic import ValidationError

from scheduler_worker.contract import Constraint

MISSING = None
ONE_CHARACTER, TWO_CHARACTERS = "\u00fc", "u\u0308"


@pytest.mark.parametrize(
    ("has", "op", "value", "fits"),
    [
        ("016", "=", 16, True),
        ("1e3", "=", 1000, True),
        (16.0, "=", 16, True),
        (16, "=", "16", False),
        ("9007199254740993", "=", 9007199254740992, False),
        ("KVM", "=", "kvm", False),
        (TWO_CHARACTERS, "=", ONE_CHARACTER, True),
        (ONE_CHARACTER, "not_in", [TWO_CHARACTERS], False),
        ([TWO_CHARACTERS], "contains", ONE_CHARACTER, True),
        (ONE_CHARACTER, "glob", TWO_CHARACTERS, True),
        ([TWO_CHARACTERS], "regex", ONE_CHARACTER, True),
        (True, "=", 1, False),
        ("true", "=", True, False),
        (["kvm"], "=", "kvm", False),
        (["kvm"], "!=", "kvm", True),
        (["kvm"], "in", ["kvm"], False),
        ("-.5", "<", 0, True),
        ("10", ">", 9, True),
        (True, ">", 0, False),
        *(
            (text, ">", 0, False)
            for text in ("inf", "nan", "1_000", " 5", "0x10", "5 GB", "\u0665")
        ),
        ("avx2", "contains", "avx2", False),
        (["avx2"], "contains", "avx", False),
        ([], "contains", [], True),
        ("r7", "glob", "r[5-8]", True),
        ("r7", "glob", "r[!5-8]", False),
        ("r70", "glob", "r7", False),
        ("R7", "glob", "r*", False),
        ("a*", "glob", "a[*]", True),
        (8.0, "glob", "8", True),
        (False, "glob", "false", True),
        (["a", "xb"], "glob", "x*", True),
        ("Xeon Gold", "regex", "Gold", True),
        ("Xeon Gold", "regex", "^Gold", False),
        ("Xeon Gold", "regex", "(?i)gold", True),
        ("a" * 4000 + "!", "regex", "^(a+)+$", False),
        ("8.10", "version", ">8.9", True),
        (8.10, "version", ">8.9", False),
        ("v8.2", "version", "==8.2.0", True),
        ("8.2.5", "version", "==8.2.*", True),
        ("8.9", "version", "~=8.2", True),
        ("9.0rc1", "version", ">=8.9", True),
        ("9.0rc1", "version", ">=9.0", False),
        ("6.8.0-45-generic", "version", ">=6.8,<6.9", True),
        ("unknown", "version", "!=8", False),
        (["8.2"], "version", ">=8", False),
        *((value, "exists", None, True) for value in (False, 0, "", [])),
        (MISSING, "exists", None, False),
        (MISSING, "!=", "a", True),
        (MISSING, "not_in", ["a"], True),
        (MISSING, "glob", "*", False),
        (MISSING, "regex", "", False),
        (MISSING, "<", 1, False),
    ],
    ids=lambda value: f"{value!r:.20}",
)
def test_an_operator_and_its_negation(make_world, plan, has, op, value, fits):
    world = make_world({"h": {"attributes": {} if has is MISSING else {"x": has}}})
    test = {"attribute": "x", "op": op, "value": value}
    assert bool(plan(world, constraints=[test])["host"]) is fits
    assert bool(plan(world, constraints=[{"not": test}])["host"]) is not fits


@pytest.mark.parametrize(
    ("op", "value", "complaint"),
    [
        (">", "8.9", "`version` compares versions"),
        (">", True, "takes a number"),
        ("=", ["a"], "`in` and `contains` take a list"),
        ("in", "a", "takes a list"),
        ("exists", False, "put it under `not`"),
        ("regex", "(?=a)", "not an RE2 regular expression"),
        ("version", "8.9", "takes a range such as"),
        ("version", "", "takes a range such as"),
    ],
)
def test_a_value_that_does_not_suit_its_operator_is_refused(op, value, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Constraint(attribute="x", op=op, value=value)


@pytest.mark.parametrize(("scope", "apart"), [("rack", False), ("host", True)])
def test_two_spellings_make_one_rack_but_two_hosts(make_world, plan, scope, apart):
    spellings = (ONE_CHARACTER, TWO_CHARACTERS)
    world = make_world({name: {"attributes": {"rack": name}} for name in spellings})
    groups = [{"name": "db", "policy": "anti-affinity", "scope": scope}]
    assert bool(plan(world, instance_ids=["a", "b"], groups=groups)["host"]) is apart
