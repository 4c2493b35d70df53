from dataclasses import replace
from importlib import metadata

import pytest
from typer.testing import CliRunner

from conductor.clouds.openstack.live import command
from conductor.clouds.openstack.live.choosing import Ask, RefusedError
from conductor.clouds.openstack.live.specs import Description, Narrowing
from scheduler_worker.contract.hardware import HeldNode
from tests.support.openstack import nova_cell, nova_topology

SMALL = Description(
    project="p",
    resources={"VCPU": 1},
    traits={},
    zone=None,
    group=None,
    flavor="small",
    extra_specs={},
    image={},
    image_properties={},
    metadata={},
    matches_aggregates=False,
    avoids_failing_hosts=False,
)


class Call:
    """A request, for which Nova finds room for so many servers on each host."""

    def __init__(self, count, room, description=SMALL):
        self.description = description
        self.uuids, self.room, self.claimed, self.surveys = (
            [f"vm{n}" for n in range(count)],
            room,
            {},
            0,
        )

    def translate(self):
        narrowing = Narrowing(cells=["cell1"])
        return Ask("req", self.uuids, self.description, narrowing, False, True), self

    def check(self, host):
        return None if [*self.claimed.values()].count(host) < self.room.get(host, 0) else "vetoed"

    def claim(self, uuid, host):
        return self.check(host) or self.claimed.update({uuid: host})

    def survey(self):
        self.surveys += 1
        return {f"h{n}": "vetoed" for n in range(1, 7) if self.check(f"h{n}")}

    def undo(self):
        self.claimed.clear()


def test_vetoes_that_pile_up_lead_to_one_survey(cell, adapter):
    call = Call(1, {"h6": 1})
    assert adapter.choose(call) == ["h6"]
    assert (call.claimed, call.surveys, len(cell.client.explain("vm0"))) == ({"vm0": "h6"}, 1, 4)


def test_a_host_that_nova_finds_full_keeps_the_servers_that_it_took(cell, adapter):
    call = Call(8, {"h1": 1, "h2": 7})
    adapter.choose(call)
    assert {
        each["instance_id"]: each["host"] for each in cell.client.items("instances")
    } == call.claimed
    assert sorted(call.claimed.values()) == ["h1"] + ["h2"] * 7


def test_a_refusal_leaves_nothing_claimed_on_either_side(cell, adapter):
    call = Call(3, {"h1": 2})
    with pytest.raises(RefusedError, match="No host meets the request's rules: vetoed"):
        adapter.choose(call)
    assert (call.claimed, list(cell.client.items("instances"))) == ({}, [])


def test_a_node_is_claimed_here_and_then_follows_the_one_that_nova_took(cell, nova, adapter):
    def node_of(uuid):
        return [each.node for each in cell.client.instance(uuid).numa]

    nova.topologies["h3"] = nova_topology([nova_cell(0), nova_cell(1)])
    adapter.follower.follow()
    shaped = replace(SMALL, resources={"VCPU": 3}, numa={"nodes": 1})
    call = Call(1, {"h3": 9}, shaped)
    adapter.choose(call)
    assert (call.claimed, call.surveys, node_of("vm0")) == ({"vm0": "h3"}, 0, [0])

    cell.client.edit_instance("vm0", {"keep": ["rack"], "priority": 7, "labels": {"team": "db"}})
    nova.run("vm0", "h3", 3, numa=[HeldNode(node=1, resources={"vcpu": 3})])
    adapter.follower.follow()
    record = cell.client.instance("vm0")
    assert (node_of("vm0"), record.state) == ([1], "active")
    assert (record.keep, record.priority, record.labels["team"]) == (["rack"], 7, "db")
    assert [node.used["vcpu"] for node in cell.client.host("h3").numa] == [0, 3]


def test_nova_chooses_when_no_worker_answers(cell, adapter):
    cell.stop_workers()
    adapter._chooser._timeout_s = 0.01
    assert adapter.choose(Call(1, {"h1": 1})) is None
    assert not adapter.follower.is_current
    assert list(cell.client.items("pending")) == []


def test_labels_leave_out_secrets_and_survive_any_metadata():
    secrets = dict.fromkeys(["admin_pass", "DB_PASSWORD", "api-key", "join_token"], "hush")
    odd = {"a\x00b": "x" * 255} | {f"z{n}": "v" for n in range(2000)}
    hardware = {"pci_passthrough:alias": "gpu:1"}
    labels = replace(SMALL, metadata=secrets | odd, extra_specs=hardware).spec(()).labels
    assert "hush" not in labels.values()
    assert (labels["flavor"], labels["flavor.pci_passthrough:alias"]) == ("small", "gpu:1")
    assert labels["metadata.a\\x00b"] == "x" * 255


def test_a_zone_without_hosts_binds_nothing_as_in_nova():
    pinned = replace(SMALL, zone="nova")
    assert [str(rule) for rule in pinned.spec({"nova"}).constraints] == ["zone = nova"]
    assert pinned.spec({"east"}).constraints == []


@pytest.mark.parametrize("release", ["33.1.0", "35.0.0.0rc1", "340.0.0"])
def test_an_unsupported_release_of_nova_is_refused(release, monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda _name: release)
    done = CliRunner().invoke(command.app, ["--config-file", "nova.conf"])
    assert done.exit_code == 2
    assert f"This is Nova {release}, and only Nova 34 is supported" in done.output
