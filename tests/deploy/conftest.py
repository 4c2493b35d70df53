import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from conductor.local.children import Child
from tests.support.cells import clean_env
from tests.support.servers import free_port, wait_until


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def launch(tmp_path):
    """Starts a command, which is stopped after the test."""

    def start(command, env=None):
        log = tmp_path / f"{Path(command[0]).name}.log"
        child = Child([*map(str, command)], clean_env() | (env or {}), log)
        stack.callback(child.stop)
        return child

    with ExitStack() as stack:
        yield start


@pytest.fixture
def launch_shipped(launch, http):
    """Starts our commands as a deployment gives them, but on free loopback ports.

    Takes pairs of a command and its environment. Returns their URLs, once all are ready.
    """

    def start(*processes):
        started = []
        for (name, *words), env in processes:
            port = str(free_port())
            here = {"0.0.0.0": "127.0.0.1", "8642": port, "8643": port, "%i": port}
            installed = Path(sys.executable).with_name(Path(name).name)
            child = launch([installed, *(here.get(word, word) for word in words)], env)
            started.append((child, f"http://127.0.0.1:{port}"))
        for child, url in started:
            wait_ready(child, url)
        return [url for _, url in started]

    def wait_ready(child, url):
        def ready():
            assert child.is_alive(), child.log.read_text()
            return http.get(f"{url}/readyz").is_success

        wait_until(ready, 120, url, httpx.TransportError)

    return start
