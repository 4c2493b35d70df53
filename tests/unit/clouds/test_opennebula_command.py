import base64
from xml.etree.ElementTree import canonicalize

import pytest
from typer.testing import CliRunner

from conductor.clouds.opennebula.driver.command import app
from tests.support.opennebula import call, host, network, vm, xml

VMS = [vm(1, nics=[[4]]), vm(2), vm(3), vm(4, CPU=99)]
CALL = call(VMS, [host(0)], networks=[network(4)])


def place(*flags, document=CALL):
    return CliRunner().invoke(app, ["place", *flags], input=document)


def deploy(number, on=0, **more):
    return {"VM_ID": number, "OPERATION": "deploy", "HOST_ID": on, "DS_ID": 0, **more}


FIRST = deploy(1, NIC={"NIC_ID": 0, "NETWORK_ID": 4})


@pytest.fixture
def stock(tmp_path, monkeypatch):
    """Installs a stock driver that gives a set answer."""

    def install(answer, status=0):
        path = tmp_path / "var/remotes/scheduler/rank/place"
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\nprintf '{answer}'\necho 'ERROR: 3 busy' >&2\nexit {status}\n")
        path.chmod(0o755)

    monkeypatch.setenv("ONE_LOCATION", str(tmp_path))
    return install


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes, bytes])
def test_a_call_gives_a_plan_and_reasons(encode):
    result = place(document=encode(CALL.encode()))
    assert result.exit_code == 0
    plan = xml(PLAN={"ID": -1, "ACTION": [FIRST, deploy(2), deploy(3)]})
    assert canonicalize(result.stdout, strip_text=True) == plan
    assert result.stderr == "ERROR: 4 No host fits: not enough CPU (1 host)\n"


@pytest.mark.parametrize(
    ("flags", "document", "words"),
    [
        ([], "", "the input: is not XML"),
        ([], "hello!", "the input: is neither base64 nor XML"),
        ([], CALL[:-9], "the input: is not XML"),
        ([], "<VM/>", "the input: is a VM, not a SCHEDULER_DRIVER_ACTION"),
        ([], '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "the input: declares XML entities"),
        (["--rank", "A +"], CALL, "--rank: has a syntax error"),
        (["--shadow", "--stock-driver", "/none/place"], CALL, "/none/place"),
    ],
    ids=range(7),
)
def test_a_call_that_cannot_be_answered_fails_with_the_cause(flags, document, words):
    result = place(*flags, document=document)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


LICENSED = """
- name: windows
  when: [{attribute: labels.OS, op: "=", value: windows}]
  require: [{attribute: LICENCE, op: exists}]
- name: spare
  when: [{attribute: project, op: "=", value: users}]
  prefer: [{attribute: LICENCE, op: exists, weight: -10}]
"""


def test_site_rules_bind_and_are_named(write):
    windows = {"OS": "windows", "NOTES": "x" * 50_000}
    vms = [vm(1), vm(2, user=windows, CPU=8), vm(3, user=windows)]
    document = call(vms, [host(0, LICENCE="yes"), host(1, cpu=2)])
    result = place("--rules", str(write("rules.yaml", LICENSED)), document=document)
    plan = xml(PLAN={"ID": -1, "ACTION": [deploy(1, on=1), deploy(2)]})
    assert canonicalize(result.stdout, strip_text=True) == plan
    assert (
        result.stderr == "ERROR: 3 No host fits: rule windows (1 host); not enough CPU (1 host)\n"
    )


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"keep": ["zone"]}, "keep: oned does not describe"),
        ({"when": [{"attribute": "action", "op": "=", "value": "move"}]}, "when: here it tests"),
        ({"name": None}, "name: is required"),
    ],
)
def test_a_rule_that_would_not_bind_stops_the_call(write, rule, words):
    sound = {"kind": "rule", "name": "a", "require": [{"attribute": "A", "op": "exists"}]}
    result = place("--rules", str(write("rules.json", sound | rule)))
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"rules.json: {words}" in result.stderr


def test_in_shadow_the_stock_driver_decides_and_the_differences_are_logged(stock):
    answer = xml(PLAN={"ID": -1, "ACTION": [FIRST, deploy(2, on=7), deploy(4)]})
    stock(answer)
    result = place("--shadow")
    assert (result.exit_code, result.stdout) == (0, answer)
    assert result.stderr.replace("INFO: vm-scheduler shadow: ", "").splitlines() == [
        "ERROR: 3 busy",
        "VM 2: stock chose host 7, datastore 0; we would choose host 0, datastore 0",
        "VM 4: stock chose host 0, datastore 0; we would leave it out: "
        "No host fits: not enough CPU (1 host)",
        "VM 3: stock left it out; we would choose host 0, datastore 0",
        "same=1 elsewhere=1 only_ours=1 only_stock=1",
    ]


@pytest.mark.parametrize("status", [0, 3])
def test_in_shadow_no_failure_of_ours_changes_the_stock_answer(stock, status):
    stock("<PLAN/>", status)
    result = place("--shadow", document="not a call!")
    assert (result.exit_code, result.stdout) == (status, "<PLAN/>")
    assert ("shadow: failed: the input" in result.stderr) == (status == 0)
