import pytest

from conductor.clouds.opennebula.expressions import requirements
from tests.support.constraints import holds

HOST = {
    "NAME": "node-1",
    "HYPERVISOR": "kvm",
    "CLUSTER_ID": "100",
    "SPEED": "2.9",
    "CACHE": "8GB",
    "OFFSET": "-2.5",
    "TAG": ["ssd", "gpu"],
    "CURRENT_VMS": ["7", "12"],
}


@pytest.mark.parametrize(
    ("expression", "passes"),
    [
        ("", True),
        ("HYPERVISOR = kvm", True),
        ("HYPERVISOR = 'kvm'", True),
        ('"HYPERVISOR" = "KVM"', False),
        ("HYPERVISOR != xen", True),
        ('HYPERVISOR != ""', False),
        ('NAME = "node-*"', True),
        ('NAME != "node-*"', False),
        ('NAME = "node-[^1]"', False),
        ('NAME = "node-[[:digit:]]"', True),
        (r'NAME = "node\-1"', True),
        (r'NAME = "node-\*"', False),
        # A missing attribute fails every test.
        ("ABSENT != x", False),
        ("ABSENT != 1", False),
        ("ABSENT != 1.5", False),
        ("!(ABSENT = x)", True),
        # & and | bind equally, and ! takes only the next test.
        ("HYPERVISOR = kvm | CLUSTER_ID = 1 & CLUSTER_ID = 2", False),
        ("HYPERVISOR = kvm | (CLUSTER_ID = 1 & CLUSTER_ID = 2)", True),
        ("! HYPERVISOR = kvm | CLUSTER_ID = 100", True),
        (" | ".join(f"CLUSTER_ID = {n}" for n in range(101)), True),
        # The literal picks the type.
        ("CLUSTER_ID > 99 & CLUSTER_ID != 0", True),
        ("SPEED = 2", True),
        ("SPEED > 2", False),
        ("SPEED > 2.0", True),
        ("SPEED < 3", True),
        ("OFFSET = -2 & OFFSET > -3", True),
        ("OFFSET < -2", False),
        ("CACHE = 8", True),
        ("CACHE != 80", True),
        ("HYPERVISOR != 1", False),
        ("TAG @> gpu", True),
        ("HYPERVISOR @> kv", False),
        ("CURRENT_VMS = 7 & CURRENT_VMS != 1", True),
        ('"VMS/ID" @> 12', True),
        ('"/HOST/TEMPLATE/HYPERVISOR" = kvm', True),
    ],
    ids=lambda value: str(value)[:50],
)
def test_an_expression_keeps_its_meaning(expression, passes):
    assert all(holds(rule, HOST) for rule in requirements(expression)) is passes


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("A >= 1", "syntax error near '= 1'"),
        ("A == 1", "syntax error"),
        ("A = 1 && B = 2", "syntax error near '& B = 2'"),
        ("NAME = node-1", "needs quotes"),
        ("(A = 1", "syntax error"),
        ("A > b", "takes a number"),
        ("CURRENT_VMS @> 7", "takes = or !="),
        ('"HOST_SHARE/PCI_DEVICES/PCI/VENDOR" = x', "is not supported"),
    ],
)
def test_what_cannot_be_compiled_is_refused(expression, cause):
    with pytest.raises(ValueError, match=cause):
        requirements(expression)
