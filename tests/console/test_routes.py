"""What the conductor serves for the console."""

import pytest


@pytest.fixture
def cell(start_cell):
    return start_cell(workers=0)


def test_the_page_may_load_nothing_from_elsewhere(cell):
    for path in ("/", "/console/main.js"):
        policy = cell.http.get(path).raise_for_status().headers["content-security-policy"]
        sources = dict(directive.split(" ", 1) for directive in policy.split("; "))
        assert sources["default-src"] == sources["frame-ancestors"] == "'none'"
        assert set(sources.values()) == {"'none'", "'self'", "'script'", "page"}
    assert cell.http.get("/console/heatmap.py").status_code == 404


def test_only_an_empty_host_reads_0_and_only_a_full_one_100(cell):
    used = {"a": 0, "b": 0.001, "c": 29, "d": 99.999, "e": 100, "f": 100.001}
    cell.add_hosts(*({"name": name, "inventory": {"vcpu": 100}} for name in used))
    for name, vcpu in list(used.items())[1:]:
        body = {"host": name, "resources": {"vcpu": vcpu}}
        cell.http.put(f"/v1/instances/on-{name}", json=body).raise_for_status()

    assert cell.http.get("/v1/heatmap").json()["groups"] == [
        {"name": None, "hosts": list(used), "states": "rrrrrr", "use": [0, 1, 29, 99, 100, 101]}
    ]


def test_it_shows_the_chosen_resource_or_else_the_fullest(cell):
    cell.add_hosts(
        {"name": "a", "inventory": {"vcpu": 4, "gpu": 2}},
        {"name": "b", "inventory": {"vcpu": 4, "gpu": 0}},
    )
    body = {"host": "a", "resources": {"vcpu": 1, "gpu": 1}}
    cell.http.put("/v1/instances/vm", json=body).raise_for_status()

    def heatmap(**query):
        return cell.http.get("/v1/heatmap", params=query).json()

    assert heatmap()["groups"][0]["use"] == [50, 0]
    for resource, use in {"vcpu": [25, 0], "gpu": [50, -1], "unheard_of": [-1, -1]}.items():
        assert heatmap(resource=resource)["groups"][0]["use"] == use
    assert heatmap()["resources"] == [
        {"name": "vcpu", "capacity": 8, "used": 1},
        {"name": "gpu", "capacity": 2, "used": 1},
    ]
