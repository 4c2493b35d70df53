from xml.etree.ElementTree import fromstring

import pytest
from typer.testing import CliRunner

from conductor.clouds.opennebula.driver.command import app
from tests.support.opennebula import call, clone, datastore, group, host, role, running, xml


def movable(number, on, may_move_to=(0, 1, 2), **fields):
    return running(number, on, may_move_to=list(may_move_to), **fields)


def optimize(vms, hosts, *flags, settings=None, **more):
    """Where each VM is sent. To optimize, oned lists requirements for VMs that just run."""
    cluster = xml(CLUSTER={"ID": 7, "TEMPLATE": {"ONE_DRS": settings or {}}})
    document = call(vms, hosts, **more).replace("<RESCHED>1", "<RESCHED>0")
    document = document.replace("<CLUSTER_POOL>", f"<CLUSTER_POOL>{cluster}")
    done = CliRunner().invoke(app, ["optimize", *flags], input=document, catch_exceptions=False)
    plan = fromstring(done.stdout)
    assert plan.findtext("ID") == "7"
    assert {each.text for each in plan.iter("OPERATION")} <= {"migrate"}
    return {int(a.findtext("VM_ID")): int(a.findtext("HOST_ID")) for a in plan.iter("ACTION")}


LOPSIDED = [host(0, vms=[1, 2, 3, 4]), host(1)]


def test_a_cluster_is_evened_out_within_the_bound_that_it_sets():
    vms = [movable(number, 0) for number in range(1, 5)]
    assert optimize(vms, LOPSIDED, "7") == {1: 1, 2: 1}
    assert optimize(vms, LOPSIDED, settings={"MIGRATION_THRESHOLD": 1}) == {1: 1}


@pytest.mark.parametrize(
    "fields",
    [{"may_move_to": [0]}, {"user": {"ONEDRS_BLOCKED": "YES"}}, {"PCI": {"VENDOR": "10de"}}],
)
def test_a_vm_that_may_not_move_stays(fields):
    assert optimize([movable(1, 0, **fields), movable(2, 0)], LOPSIDED) == {2: 1}


def test_groups_hold_among_the_moves_of_one_plan():
    hosts = [host(0, vms=[1, 7, 8, 9]), host(1, vms=[2, 4, 5, 6]), host(2)]
    vms = [movable(1, 0), movable(2, 1)]
    assert optimize(vms, hosts) == {1: 2, 2: 2}
    assert optimize(vms, hosts, groups=[group(role("web", 1, 2, POLICY="ANTI_AFFINED"))]) == {1: 2}


def test_a_local_disk_is_copied_only_if_that_is_allowed_and_there_is_room():
    def with_room(megabytes, *flags):
        share = {"DATASTORES": {"DS": {"ID": 0, "TOTAL_MB": 9999, "FREE_MB": megabytes}}}
        hosts = [LOPSIDED[0], host(1, share=share)]
        stores = [datastore(0, SHARED="NO")]
        return optimize([movable(1, 0, DISK=clone(500))], hosts, *flags, datastores=stores)

    assert with_room(900) == with_room(400, "--copy-data") == {}
    assert with_room(900, "--copy-data") == {1: 1}


def test_packing_empties_only_a_host_whose_vms_can_all_go():
    hosts = [host(0, vms=[1, 9]), host(1, vms=[2, 3, 4])]
    vms = [movable(1, 0), *(movable(number, 1) for number in (2, 3, 4))]
    assert optimize(vms, hosts, settings={"POLICY": "pack"}) == {2: 0, 3: 0, 4: 0}


def test_no_move_counts_on_room_that_another_frees():
    hosts = [host(0, cpu=1, vms=[1, 8]), host(1, cpu=1, vms=[2]), host(2, cpu=1)]
    assert optimize([movable(1, 0, [0, 1]), movable(2, 1)], hosts) == {2: 2}
