import pytest

from conductor.clouds import read_requests
from tests.support.nomad import CASES, SIDECAR, Case, one_task, our_verdict, rule, task


@pytest.mark.parametrize("name", CASES)
def test_a_job_fits_where_nomad_places_it(name, tmp_path):
    case = CASES[name]
    assert our_verdict(case.job("a"), case.node("a") | {"ID": "1"}, tmp_path) is case.fits


@pytest.fixture
def translate(write):
    return lambda group: read_requests(write("job.json", Case(True, group, {}).job("a")))


def test_a_proxy_that_the_servers_have_added_is_charged_once(translate):
    [request], _ = translate(SIDECAR | {"Tasks": [task(), task("p", Kind="connect-proxy:api")]})
    assert request.resources["memory_mb"] == 200


def test_a_task_that_uses_vault_needs_it(translate):
    [request], _ = translate(one_task(Vault={}))
    assert 'attr.vault.version version ">=0.6.1"' in map(str, request.constraints)


@pytest.mark.parametrize(
    ("group", "words"),
    [
        (one_task(Resources={"Cores": 2}), "their MHz depend on the node, and are not charged"),
        (rule("${attr.v}", "semver", "> 1.0.0-rc.9"), "compared with rc.9 as text"),
    ],
)
def test_where_the_verdict_may_differ_there_is_a_warning(translate, group, words):
    [warning] = translate(group)[1]
    assert words in warning
