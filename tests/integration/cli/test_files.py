"""From a file to a fleet, a plan or a placed VM."""

from tests.support.shorthand import conductor, lines, printed, result, used

HOST = '{"name": "h1", "inventory": {"vcpu": 2}}\n'
VM = '{"instance_id": "old", "host": "%s", "resources": {"vcpu": 3}}\n'


def test_an_import_adopts_vms_warns_of_an_overfull_host_and_can_be_repeated(start_cell, write):
    cell, file = start_cell(workers=0), write(HOST + VM % "h1")
    assert lines(conductor(cell, f"import {file} --dry-run")) == ["Would import 1 host, 1 VM"]
    assert used(cell) == {}

    done = conductor(cell, f"import {file}")
    assert (done.exit_code, lines(done)) == (0, ["Imported 1 host, 1 VM"])
    assert "host h1 is overfull: 3 of 2 vcpu" in done.stderr
    [again] = printed(conductor(cell, f"import {file} --json"))
    assert (again["instances"], used(cell)) == ({"unchanged": 1}, {"h1": 3})


def test_one_bad_record_changes_nothing(start_cell, write):
    cell = start_cell(workers=0)
    for bad, cause in {
        '{"name": "h2", "inventory": {"vcpu": "x"}}': "line 2: inventory.vcpu.total: takes",
        VM % "h9": "instance old: ",
        '{"saved": "event"}': "line 2: ",
    }.items():
        done = conductor(cell, f"import {write(HOST + bad)}")
        assert (done.exit_code, used(cell)) == (1, {})
        assert cause in done.stderr


def test_a_plan_on_a_fleet_file_needs_no_server(write):
    fleet = write("name,vcpu,zone\nh1,8,a\nh2,8,b\n", "fleet.csv")
    done = conductor(None, f"plan vm --fleet {fleet} --vcpu 4 --prefer 'zone = b'")
    assert (done.exit_code, lines(done)[0]) == (0, "Would place vm on h2")

    for file, cause in {fleet: "goes to `conductor import`", write("[]"): "no request"}.items():
        done = conductor(None, f"plan --fleet {fleet} --file {file}")
        assert done.exit_code == 1
        assert cause in done.stderr


def test_an_opennebula_vm_is_refused_on_disk_and_fits_as_a_linked_clone(cell, shared_data):
    folder = shared_data / "opennebula"
    assert conductor(cell, f"import {folder}/host-6.0.xml").exit_code == 0

    done = conductor(cell, f"plan --file {folder}/vm-6.0.xml")
    assert done.exit_code == 1
    assert "kvm-46.example.org disk_gb needs 550 GiB, has 470.9 GiB" in lines(done)

    clone = f"--file {folder}/vm-6.0.xml --linked-clone-gb 20 --json"
    [plan], [event] = (printed(conductor(cell, f"{each} {clone}")) for each in ("plan", "place"))
    assert result(plan["outcome"]) == result(event) == "kvm-46.example.org"
