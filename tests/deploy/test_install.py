"""What install-servers.sh asks of a package manager, on a PATH that holds only stand-ins."""

import shutil
import subprocess

import pytest

from tests.deploy.shipped import DEPLOY

SERVERS = ["redis-server", "rabbitmq-server", "prometheus", "prometheus-alertmanager"]
LIBVIRT = ["gcc", "libc6-dev", "pkg-config", "libvirt-dev"]
DEBIAN = [*SERVERS, *LIBVIRT, "git", "systemd", "chromium"]


@pytest.fixture
def install(tmp_path):
    """Takes each program's script. Returns the finished run, and the calls that were noted."""

    def run(target, **programs):
        for name in ("tr", "grep", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        for name, body in {"id": "echo 0", "python3": ":", **programs}.items():
            script = tmp_path / name.replace("_", "-")
            script.write_text(f'#!/bin/sh\necho {script.name} "$@" >>"$CALLS"\n{body}\n')
            script.chmod(0o755)
        env = {"PATH": str(tmp_path), "CALLS": str(tmp_path / "calls")}
        command = [shutil.which("sh"), DEPLOY / "install-servers.sh", target]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
        return done, (tmp_path / "calls").read_text().splitlines()

    return run


def apt(offered):
    policy = f'case "$2" in {"|".join(offered)}) echo Candidate: 1;; *) echo Candidate: none; esac'
    return {"apt_get": ":", "apt_cache": policy, "dpkg": "false"}


def installed(calls):
    words = [word for call in calls if call.startswith("apt-get install") for word in call.split()]
    return sorted(word for word in words[2:] if not word.startswith(("-", "DPkg")))


def test_it_installs_only_what_is_missing_and_turns_off_only_those_services(install):
    done, calls = install("test", **apt(DEBIAN), valkey_server=":", systemctl=":")
    assert done.returncode == 0, done.stderr
    assert installed(calls) == sorted(DEBIAN[1:])
    assert [call.split()[-1] for call in calls if "disable" in call] == SERVERS[1:]


def test_it_leaves_a_compiler_and_libvirt_that_are_there(install):
    _, calls = install("test", **apt(DEBIAN), cc=":", pkg_config=":")
    assert installed(calls) == sorted({*DEBIAN} - {*LIBVIRT})


def test_it_does_nothing_when_all_is_there(install):
    done, calls = install("demo", **apt(DEBIAN), redis_server=":")
    assert (done.returncode, done.stdout) == (0, "")
    assert not [call for call in calls if call.startswith("apt")]


def test_it_copes_with_promtool_apart_and_no_chromium(install):
    offered = [*DEBIAN[:-1], "promtool", "python3-venv", "python3-dev"]
    done, calls = install("test", **apt(offered), python3="false")
    assert done.returncode == 0
    assert "apt has no chromium" in done.stderr
    assert installed(calls) == sorted(offered)


def test_it_stops_if_apt_lacks_a_server(install):
    done, calls = install("test", **apt(["redis-server"]))
    assert (done.returncode, done.stderr) == (1, "apt has no rabbitmq-server\n")
    assert installed(calls) == []


def test_it_uses_homebrew(install):
    done, calls = install("demo", brew=":")
    assert (done.returncode, calls[-1]) == (0, "brew install redis")


def test_elsewhere_it_says_what_to_install(install):
    done, _ = install("demo")
    assert done.returncode == 1
    assert done.stderr.startswith("Install redis-server with your package manager")
