"""Child processes that never outlive their parent, however it dies."""

import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# The shell leaves a watcher on a pipe that only the parent holds open, then becomes the command.
# When the pipe closes, the watcher ends the process group. Unlike prctl, this works on macOS too.
_TETHER = 'exec 3<&0; (read _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null'
_STOP_S = 15


class Child:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str] | None = None, log: Path | None = None
    ) -> None:
        """Its output is appended to `log` or, without one, shares ours."""
        self.command, self._env, self.log = command, env, log
        self.start()

    def start(self) -> None:
        output = self.log.open("ab") if self.log else None
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "sh", *self.command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=self._env,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops them in order
        )
        if output:
            output.close()

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def ask_to_stop(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        try:
            self.process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def claim_port(port: int = 0) -> int:
    """A loopback port that is free now: this one, or for 0 any. Raises OSError."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return int(probe.getsockname()[1])
