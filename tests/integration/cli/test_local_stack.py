"""`conductor dev` and `conductor demo`, with their real child processes."""

import signal
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from conductor import Client
from conductor.local.children import Child
from tests.support.servers import free_port, wait_until
from tests.support.shorthand import conductor, host, lines, request


@pytest.fixture(autouse=True)
def _leave_this_process_alone(monkeypatch):
    """Run in this process, `dev` would take over its logs and its signals."""
    monkeypatch.setattr("scheduler_worker.runtime.logs.configure_logs", lambda settings: None)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    yield
    for each, handler in handlers.items():
        signal.signal(each, handler)


@contextmanager
def dev(folder, log, workers):
    port, redis_port = free_port(), free_port()
    words = f"dev --port {port} --redis-port {redis_port} --workers {workers} --data-dir".split()
    child = Child([sys.executable, "-m", "conductor", *words, str(folder)], log=log)
    try:
        wait_until(lambda: "Ready" in log.read_text() or not child.is_alive(), 180)
        assert child.is_alive(), log.read_text()
        with Client(f"http://127.0.0.1:{port}") as client:
            yield child.process, client
    finally:
        child.stop()


def stack_of(process):
    """Its descendants, but for the watcher that ties it to this test."""
    found = psutil.Process(process.pid).children()
    leaders = [each for each in found if each.cmdline()[0] != "/bin/sh"]
    return [each for leader in leaders for each in (leader, *leader.children(recursive=True))]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
def test_nothing_outlives_dev_however_it_ends_and_its_data_survives(tmp_path):
    folder = tmp_path / "data"
    with dev(folder, tmp_path / "first.log", workers=1) as (process, client):
        client.put_host(host("h1"))
        client.place(request("vm"))
        second = conductor(None, f"dev --port 0 --data-dir {folder}")
        assert (second.exit_code, second.stderr) == (1, f"Error: Another stack is using {folder}\n")

        children = stack_of(process)
        assert len(children) >= 3
        process.kill()
        wait_until(lambda: not any(map(is_running, children)), what="the children to end")

    with dev(folder, tmp_path / "second.log", workers=0) as (process, client):
        assert client.instance("vm").host == "h1"
        children = stack_of(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        wait_until(lambda: not any(map(is_running, children)), what="the children to end")


def test_without_a_server_on_path_they_say_how_to_install_one(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for line in (f"dev --port 0 --data-dir {tmp_path}", "demo"):
        done = conductor(None, line)
        assert done.exit_code == 1
        assert "apt-get install redis-server" in done.stderr


def test_the_demo_shows_the_main_job_on_about_one_screen_and_ignores_the_shells_cell(monkeypatch):
    monkeypatch.setenv("SCHEDULER_BROKER_URL", f"redis://127.0.0.1:{free_port()}/0")
    done = conductor(None, "demo")
    said = lines(done)

    assert done.exit_code == 0, done.output
    assert said[2].startswith("400 placed in ")
    assert "... and 397 more" in said
    assert "Refused vm-big: no_capacity (retryable)" in said
    assert said[-1] == "0 hosts are overcommitted; the 6 anti-affine VMs are in 6 racks"
    assert len(done.stdout.splitlines()) < 40
