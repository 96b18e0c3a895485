"""Other servers that tests start."""

import socket
import subprocess
from contextlib import contextmanager

from tests.serving import wait_for


@contextmanager
def listening(command, port):
    with subprocess.Popen(list(map(str, command))) as process:

        def answers():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(answers)
            yield process
        finally:
            process.kill()
